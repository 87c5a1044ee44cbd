import asyncio
import base64
import io
import socket
import threading

import httpx
import pytest
from PIL import Image

from mmtkit import features, models, serve
from mmtkit.core import InputError
from mmtkit.serve import batching, limits
from tests.support import refusal, run


@pytest.fixture(scope="module")
def client(address):
    with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def pictures(scenes):
    folder = features.PictureFolder(scenes.folder / "images")
    return [folder.path(name) for name in scenes.test.images]


def encoded(picture, kind="png"):
    file = io.BytesIO()
    picture.save(file, kind)
    return file.getvalue()


def test_the_server_gives_what_the_command_gives(client, served, scenes, pictures):
    inputs = "-i", scenes.folder / "test.ja", "--images", scenes.folder / "test.images"
    inputs += "--image-dir", scenes.folder / "images"
    expected = {
        name: run("models", "translate", name, *inputs[: 6 if number else 2]).splitlines()
        for number, name in enumerate(served)
    }
    sentences = [
        {"text": text, "image": base64.b64encode(path.read_bytes()).decode()}
        for text, path in zip(scenes.test["ja"], pictures, strict=True)
    ]
    results = client.post("/translate/batch", json={"sentences": sentences}).json()["results"]
    assert [result["translations"] for result in results] == [
        [{"model": name, "text": expected[name][row]} for name in served]
        for row in range(len(sentences))
    ]
    form = {"data": {"text": sentences[3]["text"]}, "files": {"image": pictures[3].read_bytes()}}
    assert client.post("/translate", **form).json() == results[3]


def test_without_a_picture_the_text_model_still_answers(client, scenes):
    text, seeing, _ = client.post("/translate", data={"text": scenes.test["ja"][0]}).json()[
        "translations"
    ]
    assert text["text"]
    assert (seeing["text"], seeing["error"]) == (None, "This model needs a picture.")


def test_each_mistake_gets_its_reason_and_the_server_lives_on(client, served, pictures):
    noise = encoded(Image.effect_noise((200, 200), 50), "jpeg")
    too_many_bytes = bytes(limits.MAX_BODY_BYTES + 1)

    def form(text="丸", image=None):
        return {"data": {"text": text}, "files": None if image is None else {"image": image}}

    for request, status, reason in [
        (form(image=b"words"), 415, "not a picture"),
        (form(image=b""), 415, "not a picture"),
        (form(image=encoded(Image.new("RGB", (9, 9)), "eps")), 415, "not a picture"),
        (form(image=noise[: len(noise) // 2]), 422, "damaged or cut short"),
        (form(image=encoded(Image.new("1", (9000, 9000)))), 413, "pixels"),
        (form(image=too_many_bytes), 413, "20 MB"),
        (form("丸" * 2001), 422, "at most 2000 characters"),
        (form("é." * 900), 422, "Split it"),
        ({"data": {"sentence": "丸"}}, 422, "text: Field required"),
        ({"data": {"text": "丸", "image": str(pictures[0])}}, 422, "image: "),  # never a path
    ]:
        response = client.post("/translate", **request)
        assert (response.status_code, reason in response.json()["detail"]) == (status, True), reason

    for sentences, reason in [
        (
            [{"text": "丸"}, {"text": "丸", "image": "AAAA"}],
            "sentences.1: The file is not a picture",
        ),
        ([{"text": "丸"}] * 257, "at most 256"),
        ([{"text": "丸", "path": "a.png"}], "sentences.0.path"),
    ]:
        assert reason in client.post("/translate/batch", json={"sentences": sentences}).text
    json_type = {"content-type": "application/json"}
    in_chunks = client.post("/translate/batch", content=iter([too_many_bytes]), headers=json_type)
    assert in_chunks.status_code == 413
    half_a_character = rb'{"sentences": [{"text": "\ud83d"}]}'
    assert client.post(
        "/translate/batch", content=half_a_character, headers=json_type
    ).is_client_error
    assert client.get("/examples/8").status_code == 404
    assert client.get("/health").json() == {"status": "ok", "models": served}
    assert "/translate/batch" in client.get("/openapi.json").json()["paths"]


def test_on_loopback_it_answers_only_to_its_own_name_and_page(client, address):
    def status(**headers):
        return client.post("/translate", data={"text": "丸"}, headers=headers).status_code

    assert status(origin=address) == status(host="localhost:9", origin="http://localhost:9") == 200
    assert status(host="localhost.example") == status(host="[") == 400
    assert status(origin="http://127.0.0.1:9") == status(origin="null") == 403


def test_the_command_names_what_it_cannot_serve(served):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in refusal("serve", served[0], "--port", taken.getsockname()[1])
    assert "no effect" in refusal("serve", served[0], "--image-dir", "photos")
    assert "There is no file" in refusal("serve", served[0], "--examples", "gone", "--port", 0)


def test_a_model_that_samples_has_details_too(served):
    app = serve.make_app({"sampling": models.load(served[0], sample=True)})
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
    response = asyncio.run(client.post("/translate", data={"text": "丸", "details": True}))
    assert len(response.json()["translations"][0]["alternatives"]) == 1


class Shouting:
    """A translator that waits to be let go, and notes its batches."""

    src, tgt, uses_images = "en", "en", False

    def __init__(self):
        self.batches, self.started, self.free = [], threading.Event(), threading.Event()
        self.free.set()

    def translate(self, sentences, image_ids=None):
        self.batches.append(list(sentences))
        self.started.set()
        self.free.wait(60)
        if "wrong" in sentences:
            raise InputError("That is wrong.")
        if "bug" in sentences:
            raise RuntimeError("a secret path")
        return [sentence.upper() for sentence in sentences]


def while_busy(texts, monkeypatch):
    """The model, and the responses to `texts`, which all arrive while it translates another."""
    model, arrived, enqueue = Shouting(), [], batching.Batcher.translate

    def counted(self, sentences):
        arrived.extend(sentences)
        if len(arrived) > len(texts):
            asyncio.get_running_loop().call_soon(model.free.set)
        return enqueue(self, sentences)

    async def requests():
        transport = httpx.ASGITransport(serve.make_app({"loud": model}))
        model.free.clear()
        model.started.clear()
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            first = asyncio.create_task(client.post("/translate", data={"text": "first"}))
            await asyncio.to_thread(model.started.wait, 60)
            others = (client.post("/translate", data={"text": text}) for text in texts)
            return (await asyncio.gather(first, *others))[1:]

    monkeypatch.setattr(batching.Batcher, "translate", counted)
    return model, asyncio.run(requests())


def test_requests_that_arrive_together_are_translated_together(monkeypatch):
    model, responses = while_busy(list("abcde"), monkeypatch)
    assert [response.json()["translations"][0]["text"] for response in responses] == list("ABCDE")
    assert list(map(sorted, model.batches[1:])) == [["first"], list("abcde")]


def test_one_clients_failure_costs_no_other_its_answer(monkeypatch):
    _, responses = while_busy(["a", "wrong", "b", "bug", "c"], monkeypatch)
    assert [response.status_code for response in responses] == [200, 422, 200, 500, 200]
    assert responses[1].json() == {"detail": "loud: That is wrong."}
    assert "secret" not in responses[3].text


def test_a_full_queue_refuses_at_once(monkeypatch):
    monkeypatch.setattr(batching, "MAX_WAITING_SENTENCES", 2)
    _, responses = while_busy(list("abc"), monkeypatch)
    assert sorted(response.status_code for response in responses) == [200, 200, 503]
