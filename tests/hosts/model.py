"""A model on loopback that makes the tool calls of a script, one a turn, in three vendors' APIs."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def text_of(content):
    if isinstance(content, list):
        return "\n".join(part.get("text", "") for part in content)
    return content


def anthropic(request, pick):
    blocks = [
        b for m in request["messages"] if isinstance(m["content"], list) for b in m["content"]
    ]
    id_, call = pick([text_of(b["content"]) for b in blocks if b["type"] == "tool_result"])
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}
    if call:
        block = {"type": "tool_use", "id": id_, "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{id_}", "type": "message", "role": "assistant", "usage": usage}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "model": "fake", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(request, pick):
    outputs = [one for one in request["input"] if one.get("type", "").endswith("call_output")]
    id_, call = pick([text_of(one["output"]) for one in outputs])
    words = [{"type": "output_text", "text": "done"}]
    item = {"type": "message", "role": "assistant", "content": words}
    if call and isinstance(call[1], str):
        item = {"type": "custom_tool_call", "call_id": id_, "name": call[0], "input": call[1]}
    elif call:
        namespace, _, name = call[0].rpartition(".")
        item = {"type": "function_call", "call_id": id_, "name": name}
        item |= {"arguments": json.dumps(call[1])} | ({"namespace": namespace} if namespace else {})
    return [
        {"type": "response.created", "response": {"id": id_}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": id_}},
    ]


def chat(request, pick):
    id_, call = pick([text_of(m["content"]) for m in request["messages"] if m["role"] == "tool"])
    said = {"role": "assistant", "content": "done"}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        made = {"index": 0, "id": id_, "type": "function", "function": function}
        said = {"role": "assistant", "tool_calls": [made]}
    choice = {"index": 0, "delta": said, "message": said}
    choice["finish_reason"] = "tool_calls" if call else "stop"
    return [{"id": id_, "object": "chat.completion.chunk", "model": "fake", "choices": [choice]}]


APIS = {"/v1/messages": anthropic, "/v1/responses": responses, "/v1/chat/completions": chat}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        api, model = APIS.get(self.path.split("?")[0]), self.server
        if not api:
            return self.send_error(404)
        model.requests.append(request)
        model.keys.add(self.headers.get("authorization"))

        def pick(results):
            if not request.get("tools"):
                return "aside", None
            model.results = results
            return f"call_{len(results)}", next(iter(model.script[len(results) :]), None)

        events = api(request, pick)
        body = "".join(f"event: {e.get('type', '')}\ndata: {json.dumps(e)}\n\n" for e in events)
        is_stream = request.get("stream")
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if is_stream else "application/json")
        self.end_headers()
        self.wfile.write((body if is_stream else json.dumps(events[0])).encode())

    def log_message(self, *_):
        pass


class Model(ThreadingHTTPServer):
    """`results` has what the host told it of each call, and `keys` each key that it was sent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.results, self.requests, self.keys = [], [], [], set()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()
