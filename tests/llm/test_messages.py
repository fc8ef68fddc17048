from strop.conversations.formats.transcripts import transcript
from strop.llm.chat import Reply
from strop.llm.messages import Call, attachments
from strop.llm.replay import REPLY
from strop.llm.wire.completion import Completion
from strop.llm.wire.openai import OPENAI


def test_a_picture_has_one_identity_in_both_protocols():
    def openai(data):
        picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
        return {"role": "user", "content": [{"type": "text", "text": "What is it?"}, picture]}

    ollama = {"role": "user", "content": "What is it?", "images": ["iVBOR"]}
    assert attachments(openai("iVBOR")) == attachments(ollama) != attachments(openai("iVBOS"))
    sound = {"role": "user", "content": [{"type": "input_audio", "input_audio": {}}]}
    assert [kind for kind, _ in attachments(ollama) + attachments(sound)] == ["picture", "other"]


def test_a_reply_recorded_by_the_first_release_gives_the_message_that_keys_the_next_one():
    stored = """{"text": "", "finish": "stop", "prompt_tokens": 3, "completion_tokens": 2,
                 "tool_calls": [{"id": "a", "name": "f", "arguments": {"city": "Tromsø"}}]}"""
    reply = REPLY.validate_json(stored)
    assert reply == Reply("", "stop", 3, 2, (Call("f", {"city": "Tromsø"}, id="a"),))
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": '{"city": "Tromsø"}'}}
    assert reply.message == {"role": "assistant", "content": "", "tool_calls": [call]}


def test_the_spelling_that_a_stored_transcript_is_known_by_does_not_change():
    call = {"id": "a", "function": {"name": "f", "arguments": "{"}}
    assert repr(transcript("t", "", [{"role": "assistant", "tool_calls": [call]}]).turns) == (
        "(Turn(role='assistant', text='', calls=(Call(name='f', arguments={'raw': '{'}, output='', "
        "exit_code=None, failed=False),)),)"
    )


def test_whole_calls_stay_apart_when_a_server_gives_them_one_index():
    calls = [{"index": 0, "function": {"name": name, "arguments": {"n": 1}}} for name in "fg"]
    OPENAI.read({"choices": [{"message": {"tool_calls": calls}}]}, got := Completion())
    assert got.transcript == 'f({"n": 1})\ng({"n": 1})'
