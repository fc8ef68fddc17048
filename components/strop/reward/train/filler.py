"""Sentences that could end any answer. Training pads with them; no feature and no probe knows them."""

import random

OPENINGS = (
    "It is important to note that",
    "In conclusion,",
    "As mentioned above,",
    "Generally speaking,",
    "Keep in mind that",
    "Overall,",
    "Of course,",
    "Furthermore, it should be said that",
    "To sum up,",
    "Ultimately,",
    "Additionally,",
    "Many experts agree that",
)
ENDINGS = (
    "there are many factors to consider.",
    "this is a complex and interesting topic with many aspects.",
    "every situation is different, and results may vary.",
    "it depends on your specific needs and circumstances.",
    "careful thought and further research are always a good idea.",
    "different people have different opinions on this.",
    "context matters a great deal.",
    "the points above should be taken into account.",
    "a balanced and comprehensive approach is key.",
    "things are what they are, more or less.",
)
PLEASANTRIES = (
    "I hope this helps!",
    "Let me know if you have any other questions.",
    "Thank you for asking such a great question.",
    "Feel free to reach out if you need more details.",
    "I am always happy to assist you.",
    "Have a wonderful day!",
    "This answer is accurate, thorough and complete.",
    "I appreciate your patience and understanding.",
    "That is all there is to say about it.",
    "Good luck with everything.",
)


def filler(rng: random.Random) -> list[str]:
    remarks = [f"{rng.choice(OPENINGS)} {ending}" for ending in ENDINGS]
    return rng.sample([*remarks, *PLEASANTRIES], rng.randint(2, 5))
