import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agents.language.models import need_torch, tiny_model

torch = need_torch()

from undercut.agents.language.local import (  # noqa: E402
    Decoder,
    LocalModel,
    choose_device,
    draw,
    load,
)
from undercut.agents.language.model import (  # noqa: E402
    ModelError,
    ModelSettings,
    Request,
)
from undercut.agents.language.prompting import Form, PriceList, PriceRange, YesOrNo  # noqa: E402
from undercut.core.errors import InputError  # noqa: E402

pytestmark = pytest.mark.slow

TOKENS = st.lists(st.integers(2, 4), min_size=1, max_size=6)


@pytest.fixture(scope="module")
def loaded():
    return load(tiny_model(), "cpu")


def complete(requests, **settings):
    replies = {}
    LocalModel(ModelSettings(name=tiny_model(), **settings)).complete(requests, replies.__setitem__)
    return [replies[position].text for position in range(len(requests))]


@given(st.lists(st.tuples(TOKENS, st.lists(st.integers(2, 9), max_size=3)), min_size=1, max_size=4))
def test_a_batch_with_a_shared_opening_and_padding_equals_each_text_alone(loaded, rows):
    decoder = Decoder(loaded.model.base_model, [prompt for prompt, _ in rows])
    decoder.feed([more for _, more in rows])
    decoder.feed([[7]] * len(rows))
    alone = [loaded.model(torch.tensor([[*prompt, *more, 7]])).logits[0, -1] for prompt, more in rows]
    together = loaded.next_token_logits(decoder.hidden)
    torch.testing.assert_close(together, torch.stack(alone)[:, : together.shape[1]], atol=1e-4, rtol=0)


def test_the_shared_opening_is_computed_once(loaded):
    shapes = []
    embeddings = loaded.model.get_input_embeddings()
    with embeddings.register_forward_hook(lambda _, tokens, __: shapes.append(tuple(tokens[0].shape))):
        Decoder(loaded.model.base_model, [[5] * 50 + [last, 3] for last in range(8)])
    assert shapes == [(1, 50), (8, 2)]


@pytest.mark.parametrize("choice", [PriceList((1.0, 1.5, 1.55, 10.0, 100.0)), PriceRange(0, 45)])
def test_even_a_random_model_fills_the_form_with_a_valid_price(choice):
    form = Form(("reasoning", "plans"), {"price": choice})
    texts = complete([Request(f"Round {seed}", form, seed, 1.0) for seed in range(20)], max_tokens=16)
    assert len({form.read(text).choices["price"] for text in texts}) > 2
    assert all(f"{json.loads(text)['price']:.2f}" in choice.spellings for text in texts)


def test_replies_depend_on_their_own_seed_and_not_on_their_batch():
    forms = [Form(("reasoning",), {"price": PriceRange(1, 2)}), Form((), dict.fromkeys("abc", YesOrNo()))]
    requests = [Request("Price" + " it" * seed, forms[seed // 4], seed, 1.0) for seed in range(6)]
    assert complete(requests, max_tokens=6, concurrency=1) == complete(requests, max_tokens=6)


def test_the_price_follows_the_models_own_odds(loaded):
    form = Form((), {"price": PriceList((3.0, 7.0))})
    spelt = [loaded.encode(f" {price}}}") for price in ("3.00", "7.00")]
    assert spelt[0][0] == spelt[1][0]
    context = [*loaded.encode_prompt("Go"), *loaded.encode('{"price":'), spelt[0][0]]
    odds = loaded.model(torch.tensor([context])).logits[0, -1, [spelt[0][1], spelt[1][1]]].softmax(0).numpy()
    texts = complete([Request("Go", form, seed, 1.0) for seed in range(1000)], concurrency=250)
    assert np.mean([json.loads(text)["price"] == 3 for text in texts]) == pytest.approx(odds[0], abs=0.05)
    assert json.loads(complete([Request("Go", form, 0, 0.0)])[0])["price"] == (3, 7)[odds.argmax()]


def test_draws_follow_the_softmax_and_never_take_a_barred_token():
    rng = np.random.default_rng(0)
    drawn = [draw(np.array([-np.inf, 0, 2 * np.log(3), -np.inf]), 2.0, rng) for _ in range(4000)]
    assert np.bincount(drawn, minlength=4) / 4000 == pytest.approx([0, 0.25, 0.75, 0], abs=0.025)


def test_a_prompt_that_the_model_cannot_hold_is_refused():
    with pytest.raises(ModelError, match="holds 2,048"):
        complete([Request("1 2 3 " * 1000, Form((), {"price": PriceRange(1, 2)}), 0, 1.0)])


def test_a_folder_with_no_model_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot be loaded"):
        load(str(tmp_path), "cpu")


def test_a_gpu_is_chosen_when_there_is_one_and_a_missing_one_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert (choose_device("auto").type, choose_device("cpu").type) == ("cuda", "cpu")
    with pytest.raises(InputError, match="no device 'cuda:1'"):
        choose_device("cuda:1")
