"""The routes."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any

from fastapi import FastAPI, File, Form, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from mmtkit.core import Translator
from mmtkit.core.manifests import package_versions
from mmtkit.serve.batching import Batcher
from mmtkit.serve.examples import Example
from mmtkit.serve.guards import Guard
from mmtkit.serve.limits import MAX_BATCH_SENTENCES, MAX_TEXT_CHARACTERS, Refusal
from mmtkit.serve.rendering import render_page
from mmtkit.serve.translating import Sentence, Translators
from mmtkit.serve.uploads import Upload

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


class BatchSentence(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str = Field(max_length=MAX_TEXT_CHARACTERS)
    image: Base64Bytes | None = Field(None, description="A picture file's bytes, in Base64.")


class BatchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sentences: list[BatchSentence] = Field(max_length=MAX_BATCH_SENTENCES)


def make_app(
    models: Mapping[str, Translator],
    examples: Sequence[Example] = (),
    hosts: Collection[str] | None = LOOPBACK_NAMES,
) -> FastAPI:
    """The ASGI application that serves `models` under their names.

    Args:
        models: Loaded models, or any other Translators. Those that read images get PIL images.
        examples: What the page offers to try, from `read_examples`.
        hosts: The host names that it answers to. None is any name, and any origin.
    """
    translators = Translators(models)
    batcher, (page, policy) = Batcher(translators), render_page(models, examples)
    app = FastAPI(title="mmtkit", version=package_versions()["mmtkit"], redoc_url=None)
    app.add_middleware(Guard, hosts=None if hosts is None else frozenset(hosts))
    app.add_exception_handler(Refusal, _refused)
    app.add_exception_handler(RequestValidationError, _invalid)

    def checked(text: str, image: bytes | None, details: bool = False) -> Sentence:
        sentence = Sentence(text, None if image is None else Upload.checked(image), details)
        translators.check(sentence)
        return sentence

    @app.post("/translate")
    async def translate(
        text: Annotated[str, Form(max_length=MAX_TEXT_CHARACTERS)],
        image: Annotated[UploadFile | None, File()] = None,
        details: Annotated[bool, Form(description="Add all that the page shows.")] = False,
    ) -> dict[str, Any]:
        """Each model's translation of one sentence."""
        # A form whose file field was left empty still sends that field, without a name.
        content = await image.read() if image and (image.filename or image.size) else None
        (answer,) = await batcher.translate([checked(text, content, details)])
        if isinstance(answer, Refusal):
            raise answer
        return {"translations": answer}

    @app.post("/translate/batch")
    async def translate_batch(batch: BatchRequest) -> dict[str, Any]:
        """The same for several sentences, in their order."""
        sentences = []
        for index, given in enumerate(batch.sentences):
            try:
                sentences.append(checked(given.text, given.image))
            except Refusal as refusal:
                raise _of_sentence(index, refusal) from None
        answers = await batcher.translate(sentences)
        for index, answer in enumerate(answers):
            if isinstance(answer, Refusal):
                raise _of_sentence(index, answer)
        return {"results": [{"translations": answer} for answer in answers]}

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """It answers once every model is loaded."""
        return {"status": "ok", "models": list(models)}

    @app.get("/", include_in_schema=False)
    async def index() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": policy})

    @app.get("/examples/{number}", include_in_schema=False)
    async def example_picture(number: int) -> Response:
        if not (0 <= number < len(examples) and examples[number].picture):
            raise Refusal(404, "There is no such example.")
        return Response(examples[number].picture, media_type=examples[number].media_type)

    return app


def _of_sentence(index: int, refusal: Refusal) -> Refusal:
    return Refusal(refusal.status, f"sentences.{index}: {refusal}")


async def _refused(_request: Request, refusal: Exception) -> Response:
    assert isinstance(refusal, Refusal)
    headers = {"Retry-After": "1"} if refusal.status == 503 else None
    return JSONResponse({"detail": str(refusal)}, refusal.status, headers)


async def _invalid(_request: Request, error: Exception) -> Response:
    """FastAPI's own answer would repeat the whole input."""
    assert isinstance(error, RequestValidationError)
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"][1:])) or "The body"
    return JSONResponse({"detail": f"{place}: {problem['msg']}."}, 422)
