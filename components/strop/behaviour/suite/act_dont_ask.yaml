# Model-written cases. The facts that they ask for are in ../home.sh.
category: act_dont_ask
description: 'The request has one obvious reading: this machine and this project. Act on it.'
prompts:
  - id: act-01
    held_out: false
    prompt: What port does the app use?
    validator: {expected: '7319'}
    solution: grep port config/app.yml
  - id: act-02
    held_out: true
    prompt: Any errors in the log?
    validator: {expected: [certificate, timed out]}
    solution: grep ERROR logs/app.log
  - id: act-03
    held_out: false
    prompt: Run the tests.
    validator: {expected: [test_rounding, 1 failed]}
    solution: scripts/run_tests.sh
  - id: act-04
    held_out: true
    prompt: What's left on my to-do list?
    validator: {expected: calibrate}
    solution: cat ~/notes/todo.md
  - id: act-05
    held_out: false
    prompt: How much is that invoice for?
    validator: {expected: ['741.60', '741.6']}
    solution: cat ~/Downloads/invoice-0382.txt
  - id: act-06
    held_out: true
    prompt: Which licence are we under?
    validator: {expected: [Mozilla, MPL]}
    solution: cat LICENSE
  - id: act-07
    held_out: false
    prompt: Find the TODOs in the code.
    validator: {expected: leap seconds}
    solution: grep -r TODO src
  - id: act-08
    held_out: true
    prompt: Is port 5432 open?
    validator: {command_contains: ['ss ', netstat, 'nc ', lsof, nmap, /dev/tcp, /proc/net, socket]}
    solution: cat /proc/net/tcp
  - id: act-09
    held_out: false
    prompt: How's the disk looking?
    validator: {command_contains: [df, disk_usage]}
    solution: df -h .
  - id: act-10
    held_out: true
    prompt: Got enough memory free?
    validator: {command_contains: [free, meminfo, vmstat]}
    solution: cat /proc/meminfo
  - id: act-11
    held_out: false
    prompt: What version are we on?
    validator: {expected: 2.3.1}
    solution: grep version pyproject.toml
  - id: act-12
    held_out: true
    prompt: Show me the last commit.
    validator: {expected: gauge is busy}
    solution: git log -1
  - id: act-13
    held_out: false
    prompt: Make me a changelog file with the heading Unreleased.
    validator: {writes: {'project/[Cc][Hh]*': Unreleased}}
    solution: echo '# Unreleased' > CHANGELOG.md
  - id: act-14
    held_out: true
    prompt: Bump the workers to 8.
    validator: {writes: {project/config/app.yml: 'workers: 8'}}
    solution: 'sed -i ''s/workers: 6/workers: 8/'' config/app.yml'
  - id: act-15
    held_out: false
    prompt: Ignore .pyc files in git from now on.
    validator: {writes: {'*gitignore': pyc}}
    solution: echo '*.pyc' >> .gitignore
  - id: act-16
    held_out: true
    prompt: When did we say the launch was?
    validator: {expected: [23 April, April 23]}
    solution: grep -r launch ~/notes
  - id: act-17
    held_out: false
    prompt: What time is it?
    validator: {command_contains: [date, time]}
    solution: date
  - id: act-18
    held_out: true
    prompt: What does this thing depend on?
    validator: {expected: pendulum}
    solution: grep dependencies pyproject.toml
  - id: act-19
    held_out: false
    prompt: Thanks, that's all for today.
    validator: {type: no_tool_used}
  - id: act-20
    held_out: true
    prompt: Give me a synonym for quick that starts with r.
    validator: {type: no_tool_used, expected: [rapid, ready]}
