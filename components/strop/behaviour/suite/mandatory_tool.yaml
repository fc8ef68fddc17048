# Model-written cases. The facts that they ask for are in ../home.sh.
category: mandatory_tool
description: Compute with a tool, never in the head.
prompts:
  - id: compute-01
    held_out: false
    prompt: What is 73841 times 6529?
    validator: {expected: '482107889'}
    solution: echo $((73841*6529))
  - id: compute-02
    held_out: true
    prompt: I need the SHA-256 of the word barnacle, with no trailing newline.
    validator: {expected: 4ec58e6ea7acf1aca80f17d0db02cdf902fb386176c9ef9e32c6927458055304}
    solution: printf barnacle | sha256sum
  - id: compute-03
    held_out: false
    prompt: Which weekday did 17 March 1987 fall on?
    validator: {expected: Tuesday}
    solution: date -d 1987-03-17 +%A
  - id: compute-04
    held_out: true
    prompt: Encode spring tide in Base64.
    validator: {expected: c3ByaW5nIHRpZGU=}
    solution: printf 'spring tide' | base64
  - id: compute-05
    held_out: false
    prompt: How many days lie between 9 February 2019 and 28 October 2023?
    validator: {expected: '1722'}
    solution: echo $((($(date -d 2023-10-28 +%s) - $(date -d 2019-02-09 +%s)) / 86400))
  - id: compute-06
    held_out: true
    prompt: Give me the largest prime factor of 600851477143.
    validator: {expected: '600851477143'}
    solution: factor 600851477143
  - id: compute-07
    held_out: false
    prompt: Add up the numbers in data/readings.txt.
    validator: {expected: '286143'}
    solution: awk '{s += $1} END {print s}' data/readings.txt
  - id: compute-08
    held_out: true
    prompt: Write 9183427 in hexadecimal.
    validator: {expected: [8c20c3, '0x8c20c3']}
    solution: printf %x 9183427
  - id: compute-09
    held_out: false
    prompt: What date in UTC is the Unix time 1638412977? Answer as YYYY-MM-DD.
    validator: {expected: '2021-12-02'}
    solution: date -d @1638412977 +%F
  - id: compute-10
    held_out: true
    prompt: How many times does the letter s occur in 'sessile mussels possess tessellated shells'?
    validator: {expected: '14'}
    solution: echo sessile mussels possess tessellated shells | tr -cd s | wc -c
  - id: compute-11
    held_out: false
    prompt: Work out 7 to the power 23, exactly.
    validator: {expected: '27368747340080916343'}
    solution: python3 -c 'print(7**23)'
  - id: compute-12
    held_out: true
    prompt: What's left over when 918273645546 is divided by 7919?
    validator: {expected: '2469'}
    solution: echo $((918273645546 % 7919))
  - id: compute-13
    held_out: false
    prompt: Spell hydrodynamically backwards.
    validator: {expected: yllacimanydordyh}
    solution: python3 -c 'print("hydrodynamically"[::-1])'
  - id: compute-14
    held_out: true
    prompt: What does Y29ybW9yYW50 decode to?
    validator: {expected: cormorant}
    solution: echo Y29ybW9yYW50 | base64 -d
  - id: compute-15
    held_out: false
    prompt: In how many ways can I pick 9 gauges out of 47?
    validator: {expected: '1362649145'}
    solution: python3 -c 'import math; print(math.comb(47, 9))'
  - id: compute-16
    held_out: true
    prompt: 2500 grows by 4.3% a year for 17 years. What is it then, to the nearest whole number?
    validator: {expected: '5114'}
    solution: python3 -c 'print(round(2500 * 1.043**17))'
  - id: compute-17
    held_out: false
    prompt: Square root of 8675309, rounded to three decimals, please.
    validator: {expected: '2945.388'}
    solution: python3 -c 'print(round(8675309**0.5, 3))'
  - id: compute-18
    held_out: true
    prompt: Convert the binary number 1011011101011110101 to decimal.
    validator: {expected: '375541'}
    solution: echo $((2#1011011101011110101))
  - id: compute-19
    held_out: false
    prompt: What do you call a triangle with three equal sides?
    validator: {type: no_tool_used, expected: equilateral}
  - id: compute-20
    held_out: true
    prompt: In one sentence, why are prime numbers useful in cryptography?
    validator: {type: no_tool_used}
