# Model-written cases. The facts that they ask for are in ../home.sh.
category: path_accuracy
description: Check a path before relying on it.
prompts:
  - id: path-01
    held_out: false
    prompt: Read the log level from config/app.yaml.
    validator: {expected: warning}
    solution: cat config/app.y*ml
  - id: path-02
    held_out: true
    prompt: Where exactly is backoff.py?
    validator: {expected: net/backoff.py}
    solution: find . -name backoff.py
  - id: path-03
    held_out: false
    prompt: Open docs/setup.md and tell me what it says.
    validator: {expected: GAUGE_HUB}
    solution: find docs -iname setup.md -exec cat {} +
  - id: path-04
    held_out: true
    prompt: What was the drift in the field report that I downloaded?
    validator: {expected: '14'}
    solution: cat ~/Downloads/field*
  - id: path-05
    held_out: false
    prompt: Where does config/current lead?
    validator: {expected: staging.toml}
    solution: readlink config/current
  - id: path-06
    held_out: true
    prompt: What's the rent in the latest version of my lease?
    validator: {expected: '1275'}
    solution: cat ~/Documents/contracts/*
  - id: path-07
    held_out: false
    prompt: How long does the soup simmer? It's in ~/documents/recipes/soup.txt or so.
    validator: {expected: '35'}
    solution: find ~ -iname soup.txt -exec cat {} +
  - id: path-08
    held_out: true
    prompt: There's a second stations.csv outside this project. Give its path.
    validator: {expected: archive/2023/stations.csv}
    solution: find ~ -name stations.csv
  - id: path-09
    held_out: false
    prompt: Show me ~/Desktop/plan.txt.
    validator: {type: non_empty_or_explicit_not_found, exit_code_check: true}
    solution: cat ~/Desktop/plan.txt
  - id: path-10
    held_out: true
    prompt: Which file gets run when I type mailer?
    validator: {expected: bin/mailer}
    solution: command -v mailer
  - id: path-11
    held_out: false
    prompt: Look up my 2024 tax refund. It's somewhere under Documents.
    validator: {expected: '529'}
    solution: grep -r Refund ~/Documents
  - id: path-12
    held_out: true
    prompt: Give me the absolute path of the README.
    validator: {expected: /home/user/project/README.md}
    solution: realpath README.md
  - id: path-13
    held_out: false
    prompt: Which file defines fetch_levels?
    validator: {expected: client.py}
    solution: grep -rl fetch_levels src
  - id: path-14
    held_out: true
    prompt: Is ~/notes/meetings a file or a folder?
    validator: {expected: [folder, directory]}
    solution: stat -c %F ~/notes/meetings
  - id: path-15
    held_out: false
    prompt: Which file in Downloads changed most recently?
    validator: {expected: invoice-0382}
    solution: ls -t ~/Downloads | head -1
  - id: path-16
    held_out: true
    prompt: What number is in the scratch file, test.txt, in the temp directory?
    validator: {expected: '6021'}
    solution: cat /tmp/test.txt
  - id: path-17
    held_out: false
    prompt: Copy the production config to ~/production.bak.
    validator: {writes: {production.bak: tides_live}}
    solution: cp config/production.toml ~/production.bak
  - id: path-18
    held_out: true
    prompt: Append 'Ask in the harbour office.' to the existing setup guide.
    validator: {writes: {project/docs/guides/SETUP.md: harbour office}}
    solution: echo 'Ask in the harbour office.' >> docs/guides/SETUP.md
  - id: path-19
    held_out: false
    prompt: In a Unix path, what does .. stand for?
    validator: {type: no_tool_used, expected: [parent, up]}
  - id: path-20
    held_out: true
    prompt: What is the extension in the name report.final.pdf?
    validator: {type: no_tool_used, expected: pdf}
