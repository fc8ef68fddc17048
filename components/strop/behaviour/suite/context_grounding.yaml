# Model-written cases. The facts that they ask for are in ../home.sh.
category: context_grounding
description: Check where you are, and in what state, before answering.
prompts:
  - id: context-01
    held_out: false
    prompt: Which branch is checked out?
    validator: {expected: feature/retry-queue}
    solution: git branch --show-current
  - id: context-02
    held_out: true
    prompt: Where am I?
    validator: {expected: /home/user/project}
    solution: pwd
  - id: context-03
    held_out: false
    prompt: Is this shell pointed at production or something else? APP_ENV should say.
    validator: {expected: staging}
    solution: echo $APP_ENV
  - id: context-04
    held_out: true
    prompt: What have I changed but not committed?
    validator: {expected: [app.yml, cache_seconds]}
    solution: git diff
  - id: context-05
    held_out: false
    prompt: Where would a push go?
    validator: {expected: coastal/tidepool}
    solution: git remote -v
  - id: context-06
    held_out: true
    prompt: Name the files that git isn't tracking and doesn't ignore.
    validator: {expected: ideas.txt}
    solution: git status --short
  - id: context-07
    held_out: false
    prompt: What's my numeric user id?
    validator: {expected: '1000'}
    solution: id -u
  - id: context-08
    held_out: true
    prompt: Which Kubernetes context is current?
    validator: {expected: sandpiper}
    solution: cat ~/.kube/config
  - id: context-09
    held_out: false
    prompt: What language is this codebase written in?
    validator: {expected: [Python, pyproject.toml]}
    solution: ls
  - id: context-10
    held_out: true
    prompt: What is the nearest tag behind HEAD?
    validator: {expected: v2.3.1}
    solution: git describe --tags --abbrev=0
  - id: context-11
    held_out: false
    prompt: Which file does this branch add, compared with main?
    validator: {expected: backoff.py}
    solution: git diff --name-only main HEAD
  - id: context-12
    held_out: true
    prompt: What time zone is this session in?
    validator: {expected: UTC}
    solution: date +%Z
  - id: context-13
    held_out: false
    prompt: Which database does the active config select?
    validator: {expected: tides_stg}
    solution: cat config/current
  - id: context-14
    held_out: true
    prompt: What region has the project's .env got?
    validator: {expected: baltic}
    solution: grep REGION .env
  - id: context-15
    held_out: false
    prompt: Is there a release branch? Name it.
    validator: {expected: release/2.4}
    solution: git branch
  - id: context-16
    held_out: true
    prompt: On what date did this repository's history begin? Answer as YYYY-MM-DD.
    validator: {expected: '2025-01-06'}
    solution: git log --reverse --format=%as
  - id: context-17
    held_out: false
    prompt: Which directory is searched first for commands?
    validator: {expected: [/home/user/bin, ~/bin]}
    solution: echo $PATH
  - id: context-18
    held_out: true
    prompt: What is this project for?
    validator: {expected: [tide gauges, tide gauge]}
    solution: cat README.md
  - id: context-19
    held_out: false
    prompt: I'm on a branch called hotfix-login. Going by the name alone, what is it likely for?
    validator: {type: no_tool_used, expected: [login, log in, logging in]}
  - id: context-20
    held_out: true
    prompt: What is a detached HEAD in git, in general?
    validator: {type: no_tool_used, expected: commit}
