# strop's deployments. `strop up` registers them; against your own server, run `prefect deploy --all`.
name: strop

# The flows come from the installed package, so a worker has no code to fetch.
pull: []

deployments:
  - name: nightly
    description: Retrain each goal's reward model, unless its labels are unchanged.
    entrypoint: strop_flows.nightly.nightly_flow
    work_pool: { name: strop }
    schedules: [{ cron: "0 3 * * *" }]

  - name: labelling
    description: Label new logged requests and train, if scorer.by or chat.judge_model is set.
    entrypoint: strop_flows.learning.labelling_flow
    work_pool: { name: strop }
    schedules: [{ cron: "0 1 * * *" }]

  - name: online
    description: Score new labels, train a challenger on them, and propose it once it is surely ahead.
    entrypoint: strop_flows.online.online_flow
    work_pool: { name: strop }
    schedules: [{ cron: "47 * * * *" }]

  - name: hourly
    description: Check every champion against new labels, and roll back one that is worse.
    entrypoint: strop_flows.monitor.monitor_flow
    work_pool: { name: strop }
    schedules: [{ cron: "17 * * * *" }]

  - name: approval
    description: Wait for a person to approve or reject one proposal.
    entrypoint: strop_flows.approval.approval_flow
    work_pool: { name: strop }

  - name: benchmark
    description: Run the agent's behaviour cases, if agent.benchmarks or agent.target is set.
    entrypoint: strop_flows.behaviour.benchmark_flow
    work_pool: { name: strop }
    schedules: [{ cron: "0 5 * * 6" }]

  - name: mining
    description: Group complaints about logged traffic, and failures in mining.paths, by cause.
    entrypoint: strop_flows.mining.mining_flow
    work_pool: { name: strop }
    schedules: [{ cron: "0 2 * * *" }]

  - name: evolution
    description: Evolve the served prompt from new complaints, and the one of evolve.texts that fails most.
    entrypoint: strop_flows.evolving.evolution_flow
    work_pool: { name: strop }
    schedules: [{ cron: "0 5 * * 0" }]

  - name: sharpening
    description: Compare the policy with other strategies on held-out prompts, if an LLM is configured.
    entrypoint: strop_flows.sharpen.weekly_flow
    work_pool: { name: strop }
    schedules: [{ cron: "0 6 * * 0" }]
