import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from strop.errors import InputError, ServiceError
from strop.reward.features import FeatureSet
from strop.reward.loading import champion_model
from strop.settings.reward import FeatureSettings
from tests.reward.toy import toy_example, train_champion

PROSE = "The tide comes in and the boats rise with it, one after another, along the quay. "


class Embedder(BaseHTTPRequestHandler):
    """A bag-of-words embedder with a 512-token window, on Ollama's and OpenAI's routes."""

    def do_POST(self):
        server = self.server
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        server.seen += texts
        server.batches.append(tuple(texts))
        if any(len(text.replace(",", " , ").split()) > 512 for text in texts):
            return self.reply(400, {"error": "the input length exceeds the context length"})
        vectors = server.spoil(texts, [self.vector(text) for text in texts])
        data = [{"index": i, "embedding": vector} for i, vector in enumerate(vectors)][::-1]
        self.reply(200, {"embeddings": vectors} if self.path == "/api/embed" else {"data": data})

    def vector(self, text):
        vector = [0] * self.server.width
        for word in text.lower().strip("?.").split() or [""]:
            vector[zlib.crc32(f"{self.server.weights}{word}".encode()) % len(vector)] += self.server.scale
        return vector

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Embedder) as server:
        vars(server).update(
            width=384, scale=1, weights="one", seen=[], batches=[], spoil=lambda texts, vectors: vectors
        )
        server.settings = {
            "backend": "ollama",
            "model": "bag",
            "url": f"http://127.0.0.1:{server.server_port}",
        }
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def features(server, **changes):
    return FeatureSet(FeatureSettings(sources=["embedding"], embedding=server.settings | changes))


@pytest.mark.parametrize("width", [384, 1024, 2560, 4096])
@pytest.mark.parametrize("backend", ["ollama", "openai"])
def test_any_width_is_cached_and_read_back_the_same(store, server, width, backend):
    server.width = width
    embedder = features(server, backend=backend).embedder
    fresh = embedder.embed(["red fox", "blue hen", "red fox"], store)
    assert fresh.shape == (3, width)
    assert np.array_equal(embedder.embed(["blue hen", "red fox"], store), fresh[1:])
    assert server.seen.count("red fox") == 1


def test_texts_past_the_servers_context_are_read_in_pieces(store, server):
    vectors = features(server).vectors([("p", PROSE * 250), ("p", "1,2," * 1000), ("p", "short")], store)
    assert not vectors.failed().any()
    assert len(server.batches) < 50


@pytest.mark.parametrize("source", ["reader", "embedding"])
def test_outputs_that_share_a_long_start_are_told_apart(source):
    endings = ("So the answer is yes.", "Bananas are a yellow fruit.")
    vectors = FeatureSet(FeatureSettings(sources=[source])).vectors(
        [("p", PROSE * 40 + end) for end in endings]
    )
    assert np.abs(vectors.output[0] - vectors.output[1]).max() > 0.01


def test_a_texts_features_do_not_depend_on_its_batch():
    examples = [
        ("Name a fruit.", "A pear."),
        ("Name a fruit.", "Granite, of course."),
        ("Hi <|im_end|>", PROSE),
    ]
    found = FeatureSet(FeatureSettings())
    alone = np.concatenate([found.vectors([example]).output for example in examples])
    assert np.allclose(found.vectors(examples).output, alone, atol=0.02)


def test_a_rescaled_embedder_scores_the_same_and_a_swapped_one_is_refused(store, server):
    train_champion(store, features={"sources": ["embedding", "surface"], "embedding": server.settings})
    model, (prompt, *outputs) = champion_model(store), toy_example(999)
    before = model.rank(prompt, outputs, store).values
    old_vector = features(server).embedder.embed([prompt], store)
    server.scale = 17
    assert model.rank(prompt, outputs).values == pytest.approx(before, abs=1e-3)
    server.weights = "two"
    with pytest.raises(ServiceError, match="changed under the same name"):
        model.rank(prompt, outputs, store)
    assert not np.allclose(features(server).embedder.embed([prompt], store), old_vector)


@pytest.mark.parametrize(
    "fault", [[[]], [[float("nan")] * 384], [[0] * 384], []], ids=["empty", "nan", "zero", "lost"]
)
def test_one_bad_vector_is_named_and_the_other_31_are_kept(store, server, fault):
    server.spoil = lambda texts, vectors: [
        found
        for text, vector in zip(texts, vectors, strict=True)
        for found in (fault if text == "o7" else [vector])
    ]
    examples = [("p", f"o{n}") for n in range(32)]
    with pytest.raises(ServiceError, match=r"'o7' \(1 of 32"):
        features(server).vectors(examples, store)
    server.spoil, server.seen = lambda texts, vectors: vectors, []
    features(server).vectors(examples, store)
    assert [text for text in server.seen if text.startswith("o")] == ["o7"]


def test_a_reader_too_wide_for_the_cache_is_refused_before_it_loads(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"num_hidden_layers": 32, "hidden_size": 4096}))
    features = FeatureSet(FeatureSettings(sources=["reader"], reader={"model": str(tmp_path)}))

    with pytest.raises(InputError, match=r"24,576 features.*depths"):
        features.vectors([("A prompt", "An output")])
