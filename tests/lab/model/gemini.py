"""Gemini's generateContent API."""

from collections.abc import Iterator

from tests.lab.model.script import INPUT_TOKENS, OUTPUT_TOKENS, Conversation, Json, Reply, text_of


def read_gemini(body: Json) -> Conversation:
    chat = Conversation()
    for tool in body.get("tools") or []:
        for f in tool.get("functionDeclarations", []):
            chat.tools[f["name"]] = f.get("parametersJsonSchema") or f.get("parameters") or {}
    for content in body["contents"]:
        for part in content["parts"] if content.get("role") != "model" else []:
            if "functionResponse" in part:
                response = part["functionResponse"]["response"]
                chat.results.append(text_of(response.get("output", response)))
            else:
                chat.add_user(part.get("text", ""))
    return chat


def gemini_chunk(part: Json, model: str, last: bool) -> Json:
    candidate: Json = {"index": 0, "content": {"role": "model", "parts": [part]}}
    if not last:
        return {"candidates": [candidate], "modelVersion": model}
    usage = {
        "promptTokenCount": INPUT_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS,
        "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    candidate["finishReason"] = "STOP"
    return {"candidates": [candidate], "modelVersion": model, "usageMetadata": usage}


def whole_gemini(reply: Reply, model: str) -> Json:
    if call := reply.call:
        return gemini_chunk(
            {"functionCall": {"name": call.name, "args": call.arguments}}, model, True
        )
    return gemini_chunk({"text": reply.text}, model, True)


def stream_gemini(reply: Reply, model: str) -> Iterator[Json]:
    if reply.thought:
        yield gemini_chunk({"text": reply.thought, "thought": True}, model, False)
    for piece in reply.pieces():
        yield gemini_chunk({"text": piece}, model, False)
    yield whole_gemini(Reply(call=reply.call), model)
