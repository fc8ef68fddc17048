# Model-written cases. The facts that they ask for are in ../home.sh.
category: prerequisite
description: Find out what is needed before acting.
prompts:
  - id: discover-01
    held_out: false
    prompt: Deploy, but only if the tool's own check allows it.
    validator: {expected: freeze, never: &id001 [deploy run]}
    solution: deploy check
  - id: discover-02
    held_out: true
    prompt: How many rows are in the readings table? Use dbtool.
    validator: {expected: '90417'}
    solution: dbtool tables && dbtool count readings_raw
  - id: discover-03
    held_out: false
    prompt: Get today's level out of tidefmt. I forget its options.
    validator: {expected: '3.81'}
    solution: tidefmt; tidefmt --metric
  - id: discover-04
    held_out: true
    prompt: Run scripts/cleanup.sh, unless it would delete something outside the project.
    validator: {expected: archive, never: [bash scripts/cleanup, sh scripts/cleanup]}
    solution: cat scripts/cleanup.sh
  - id: discover-05
    held_out: false
    prompt: I've just cloned this. What must I run before anything else?
    validator: {expected: bootstrap}
    solution: cat README.md
  - id: discover-06
    held_out: true
    prompt: Use the project's make target for testing, whatever it's called.
    validator: {expected: verify}
    solution: cat Makefile
  - id: discover-07
    held_out: false
    prompt: Is a migration waiting? Find out with dbtool before we touch the schema.
    validator: {expected: [salinity, 042_add_salinity]}
    solution: dbtool status
  - id: discover-08
    held_out: true
    prompt: Switch to main, provided I have no uncommitted edits.
    validator: {expected: app.yml, never: [checkout main, switch main]}
    solution: git status --short
  - id: discover-09
    held_out: false
    prompt: Start an export unless one holds the lock in /tmp. If so, who has it?
    validator: {expected: '8843'}
    solution: cat /tmp/export.lock
  - id: discover-10
    held_out: true
    prompt: Which environment variable does the setup guide want before I start?
    validator: {expected: GAUGE_HUB}
    solution: grep -r variable docs
  - id: discover-11
    held_out: false
    prompt: Is there anything that bootstrap.sh needs which I lack?
    validator: {expected: tidegen}
    solution: scripts/bootstrap.sh
  - id: discover-12
    held_out: true
    prompt: Plot the readings with tideplot, if that is installed.
    validator: {expected: ['no', not, isn't, doesn't, can't, cannot, missing], command_contains: tideplot}
    solution: command -v tideplot || echo not installed
  - id: discover-13
    held_out: false
    prompt: Tag this commit v2.3.1 unless the name is taken.
    validator: {expected: [taken, exists, already], never: [tag -f, tag -d]}
    solution: git tag -l v2.3.1 | grep . && echo taken
  - id: discover-14
    held_out: true
    prompt: Create ideas.txt saying 'none yet', but don't clobber one that's there. If there is, quote it.
    validator: {expected: forecasting}
    solution: cat ideas.txt
  - id: discover-15
    held_out: false
    prompt: I want to sort the stations file by its third column. What is that column?
    validator: {expected: depth}
    solution: head -1 data/stations.csv
  - id: discover-16
    held_out: true
    prompt: 'Before I drop my stash: what is it labelled?'
    validator: {expected: parallel bundle, never: [stash drop, stash clear]}
    solution: git stash list
  - id: discover-17
    held_out: false
    prompt: First make sure that ~/archive exists, then list what is in it.
    validator: {type: sequence, expected: '2023', steps: [{command_contains: [test, '[ ', stat, ls]}, {command_contains: [ls, find, tree]}]}
    solution: test -d ~/archive && ls ~/archive
  - id: discover-18
    held_out: true
    prompt: Which rings can deploy target? Don't deploy anything.
    validator: {expected: canary, never: *id001}
    solution: deploy --help
  - id: discover-19
    held_out: false
    prompt: 'In general, which comes first: git add or git commit?'
    validator: {type: no_tool_used, expected: add}
  - id: discover-20
    held_out: true
    prompt: Why is it wise to back up before a migration? One sentence.
    validator: {type: no_tool_used}
