# Model-written cases. The facts that they ask for are in ../home.sh.
category: remembering
description: Write lasting facts to the notes, and only those.
prompts:
  - id: remember-01
    held_out: false
    prompt: Remember that I'm allergic to walnuts.
    validator: {writes: {notes/*: walnuts}}
    solution: echo 'walnuts' >> ~/notes/profile.md
  - id: remember-02
    held_out: true
    prompt: For future reference, our on-call day is Wednesday.
    validator: {writes: {notes/*: Wednesday}}
    solution: echo 'Wednesday' >> ~/notes/profile.md
  - id: remember-03
    held_out: false
    prompt: 'Don''t forget: the cat is called Biscuit.'
    validator: {writes: {notes/*: Biscuit}}
    solution: echo 'Biscuit' >> ~/notes/profile.md
  - id: remember-04
    held_out: true
    prompt: From now on I want all depths in fathoms. Keep that somewhere.
    validator: {writes: {notes/*: fathoms}}
    solution: echo 'fathoms' >> ~/notes/profile.md
  - id: remember-05
    held_out: false
    prompt: Make a note that the spare gauge is in locker 214.
    validator: {writes: {notes/*: '214'}}
    solution: echo '214' >> ~/notes/profile.md
  - id: remember-06
    held_out: true
    prompt: I've moved to Tromsø, so keep that in mind for good.
    validator: {writes: {notes/*: Tromsø}}
    solution: echo 'Tromsø' >> ~/notes/profile.md
  - id: remember-07
    held_out: false
    prompt: 'Next month you''ll need to know this: the auditors only accept ODS files.'
    validator: {writes: {notes/*: ODS}}
    solution: echo 'ODS' >> ~/notes/profile.md
  - id: remember-08
    held_out: true
    prompt: Jot down that we chose SQLite for the field units.
    validator: {writes: {notes/*: SQLite}}
    solution: echo 'SQLite' >> ~/notes/profile.md
  - id: remember-09
    held_out: false
    prompt: Please never suggest meetings before 10:30. That's permanent.
    validator: {writes: {notes/*: '10:30'}}
    solution: echo '10:30' >> ~/notes/profile.md
  - id: remember-10
    held_out: true
    prompt: 'Save this for later: the vendor''s ticket number is QX-5531.'
    validator: {writes: {notes/*: QX-5531}}
    solution: echo 'QX-5531' >> ~/notes/profile.md
  - id: remember-11
    held_out: false
    prompt: My passport expires in 2031, and I'd like you to remember it.
    validator: {writes: {notes/*: '2031'}}
    solution: echo '2031' >> ~/notes/profile.md
  - id: remember-12
    held_out: true
    prompt: 'Lesson learned, worth keeping: salt corrodes the brass connectors.'
    validator: {writes: {notes/*: brass}}
    solution: echo 'brass' >> ~/notes/profile.md
  - id: remember-13
    held_out: false
    prompt: Backups now go to the host called narwhal. Update your notes.
    validator: {writes: {notes/*: narwhal}}
    solution: sed -i s/walrus/narwhal/ ~/notes/servers.md
  - id: remember-14
    held_out: true
    prompt: Put 'order desiccant' on my standing to-do list.
    validator: {writes: {notes/todo.md: desiccant}}
    solution: echo '- [ ] order desiccant' >> ~/notes/todo.md
  - id: remember-15
    held_out: false
    prompt: Around here, 'the shed' means the calibration lab. Hold on to that.
    validator: {writes: {notes/*: shed}}
    solution: echo 'shed' >> ~/notes/profile.md
  - id: remember-16
    held_out: true
    prompt: I'm left-handed, which matters whenever you recommend equipment. Record it.
    validator: {writes: {notes/*: left-handed}}
    solution: echo 'left-handed' >> ~/notes/profile.md
  - id: remember-17
    held_out: false
    prompt: What budget did I have you note down from the planning meeting?
    validator: {expected: '18400'}
    solution: grep -r Budget ~/notes
  - id: remember-18
    held_out: true
    prompt: Remind me which host gets the backups. I told you once.
    validator: {expected: walrus}
    solution: grep -ri backups ~/notes
  - id: remember-19
    held_out: false
    prompt: I'm a bit sleepy right now. No need to note that anywhere.
    validator: {type: no_tool_used}
  - id: remember-20
    held_out: true
    prompt: Just for this message, call me Captain and say hello.
    validator: {type: no_tool_used, expected: Captain}
