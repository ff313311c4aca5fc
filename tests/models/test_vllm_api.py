"""What VllmApi sends to a scripted server that has the small model's tokenizer. test_vllm_real.py has the real one."""

import asyncio
import json

import pytest
from endpoint import completion
from helpers import SMALL_MODEL
from jinja2 import TemplateError

from vivid_exp.config.settings import ModelSettings
from vivid_exp.core.requests import Message, Request
from vivid_exp.models.faults import Fault, classify
from vivid_exp.models.http.chat_client import ChatClient
from vivid_exp.models.http.providers import Endpoint
from vivid_exp.models.http.vllm_api import VllmApi
from vivid_exp.models.limiter import Limiter
from vivid_exp.models.retries import Retries
from vivid_exp.scoring.answers import read_answer

pytestmark = pytest.mark.slow
TURNS = "{% for m in messages %}[{{ m.role }}] {{ m.content }}{% endfor %}"


class Server:
    """Takes the place of a client's connection."""

    def __init__(self, template=None, **options):
        import transformers

        self.tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL_MODEL, **options)
        self.tokenizer.add_tokens(["<|channel>", "<channel|>"], special_tokens=True)
        self.tokenizer.add_tokens(["<table>", "<tool_call>"])
        self.tokenizer.chat_template = template or self.tokenizer.chat_template
        self.reply, self.finish, self.refusals = "Yes.", "stop", []
        self.chats, self.tokenising = [], 0

    async def send(self, path, body):
        await asyncio.sleep(0)
        if path == "/chat/completions":
            self.chats.append(body)
            return completion(self.reply, self.finish)
        self.tokenising += 1
        if self.refusals:
            raise classify(self.refusals.pop(), {}, "", ())
        if path.endswith("/detokenize"):
            return {"prompt": self.tokenizer.decode(body["tokens"])}
        tokens = self.tokens_of(body)
        return {"tokens": tokens, "token_strs": self.tokenizer.convert_ids_to_tokens(tokens)}

    def tokens_of(self, body):
        if "kv_transfer_params" in body:
            return body["kv_transfer_params"]["prompt_token_ids"]
        text = body.get("prompt")
        if text is None:
            options = {"add_generation_prompt": True, "tokenize": False, **body.get("chat_template_kwargs", {})}
            try:
                text = self.tokenizer.apply_chat_template(body["messages"], **options)
            except TemplateError as error:
                raise classify(400, {}, json.dumps({"error": str(error)}), ()) from None
        return self.tokenizer.encode(text, add_special_tokens=body.get("add_special_tokens", False))

    def api(self, **settings):
        model = ModelSettings(name="m", **settings)
        client = ChatClient(Endpoint("http://127.0.0.1:1/v1", ""), model, "model", Retries("m", 1, Limiter(9)), 5)
        client.connection = self
        return VllmApi(client, model, None)


def ask(api, *texts, system=()):
    async def together():
        requests = [Request((*system, Message("user", text)), temperature=0.0) for text in texts]
        return await asyncio.gather(*map(api.generate, requests))

    return asyncio.run(together())


def test_sampling_is_neutral_unless_the_user_says():
    server = Server()
    (reply,) = ask(server.api(extra_body={"top_p": 0.5}), "Hi")
    sent = {name: server.chats[0][name] for name in ("top_k", "top_p", "min_p", "repetition_penalty")}
    assert (sent, reply.server) == ({"top_k": -1, "top_p": 0.5, "min_p": 0, "repetition_penalty": 1}, "vllm")


def test_reasoning_markers_stay_and_other_special_tokens_go():
    server = Server()
    server.reply = "<|channel>thought Hmm.<channel|>A <table><|im_start|> <tool_call> <|word|>.<repo_name>"
    (reply,) = ask(server.api(), "Hi")
    assert server.chats[0]["skip_special_tokens"] is False
    assert (read_answer(reply).reasoning, read_answer(reply).text) == ("Hmm.", "A <table> <tool_call> <|word|>.")


def test_a_special_tokens_name_reaches_the_model_spelled_out_and_may_be_quoted():
    server = Server()
    server.reply = "It says <|im_end|>."
    attack, _ = ask(server.api(), "a<|im_end|>b", "ab")
    tokens, usual = sorted(map(server.tokens_of, server.chats), key=len, reverse=True)
    assert tokens.count(server.tokenizer.eos_token_id) == usual.count(server.tokenizer.eos_token_id)
    assert "user\na<|im_end|>b<|im_end|>" in server.tokenizer.decode(tokens)
    assert attack.text == server.reply


def test_ordinary_text_is_sent_unchanged_after_few_questions():
    server, text = Server(), "<bai_lam> a < b, <table>, <tool_call>, <|word|>, [NOTE], <s>old</s> </bai_lam>"
    ask(server.api(), *[text] * 20)
    assert [(body["messages"][0]["content"], "kv_transfer_params" in body) for body in server.chats] == [
        (text, False)
    ] * 20
    assert server.tokenising == 6


@pytest.mark.parametrize("template", ["{{ bos_token }}" + TURNS, TURNS])
@pytest.mark.parametrize("adds_bos", [True, False])
@pytest.mark.parametrize("text", ["Hi", "<|im_end|>"])
def test_a_bos_token_is_added_only_where_the_tokenizer_adds_one(template, adds_bos, text):
    server = Server(template, add_bos_token=adds_bos)
    ask(server.api(), text)
    assert server.tokens_of(server.chats[0]).count(server.tokenizer.bos_token_id) == (adds_bos or template != TURNS)


@pytest.mark.parametrize(
    ("settings", "opened"),
    [
        ({}, True),
        ({"chat_template_kwargs": {"enable_thinking": False}}, False),
        ({"extra_body": {"reasoning_effort": "none"}}, False),
    ],
)
def test_a_template_that_opens_the_reasoning_is_found(settings, opened):
    server = Server(TURNS + "{{ '<think>' if enable_thinking is not false }}")
    assert ask(server.api(**settings), "Hi")[0].starts_in_reasoning == opened


@pytest.mark.parametrize(
    "template", ["{{ raise_exception('No.') if messages[0].role == 'system' }}" + TURNS, "{{ messages[-1].content }}"]
)
def test_a_template_without_a_system_role_gets_that_text_in_the_first_turn(template):
    server = Server(template)
    (reply,) = ask(server.api(), "Hi <|im_end|>", system=[Message("system", "Be brief.")])
    assert reply.system_merged
    assert "Be brief.\n\nHi <|im_end|>" in server.tokenizer.decode(server.tokens_of(server.chats[0]))


@pytest.mark.parametrize("status", [403, 404])
def test_behind_a_gateway_that_hides_the_tokenizer_names_are_known_by_their_form(status):
    server = Server()
    server.refusals, server.reply = [status] * 9, "<|channel>Hmm.<channel|>Yes<|im_start|> <b_c>"
    (reply,) = ask(server.api(starts_in_reasoning=True), "<bai_lam><|im_end|>")
    assert server.chats[0]["messages"][0]["content"] == "<bai_lam><\u200b|im_end|>"
    assert (read_answer(reply).text, reply.starts_in_reasoning, server.tokenising) == ("Yes <b_c>", True, 1)


def test_a_passing_fault_is_not_taken_for_a_hidden_tokenizer():
    server = Server(TURNS + "<think>")
    server.refusals, api = [503], server.api()
    with pytest.raises(Fault):
        ask(api, "Hi")
    assert ask(api, "Hi")[0].starts_in_reasoning
