import shutil

import pytest

from tests.real_ollama import CHATML, create, serving


def test_an_application_embeds_and_generates_on_the_same_base_url(serve, tmp_path):
    with serving(tmp_path) as url:
        create(
            url, "small", "HuggingFaceTB/SmolLM2-135M-Instruct", template=CHATML, parameters={"num_thread": 1}
        )
        create(url, "mini", "sentence-transformers/all-MiniLM-L6-v2", parameters={"num_thread": 1})
        server = serve(chat={"backend": "ollama", "url": url, "model": "small"})

        (vector,) = server.openai.embeddings.create(model="mini", input="tea").data
        assert server.ollama.embed("mini", "tea").embeddings == [pytest.approx(vector.embedding, abs=1e-5)]
        pieces = list(
            server.ollama.generate("small", "Count to ten.", stream=True, options={"num_predict": 3})
        )
        assert [piece.done for piece in pieces][-2:] == [False, True]
        assert server.ollama.show("small").template == CHATML

        absent = server.http.post("/api/show", json={"model": "absent"})
        assert (absent.status_code, "absent" in absent.json()["error"]) == (404, True)
        assert server.http.post("/api/copy", json={"source": "small", "destination": "x"}).status_code == 404
    shutil.rmtree(tmp_path / ".ollama")


def test_a_route_that_the_llm_cannot_have_names_the_setting(server):
    assert "STROP_CHAT__URL" in server.http.get("/api/version").json()["error"]
