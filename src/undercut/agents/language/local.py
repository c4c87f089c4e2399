"""A transformers model in this process: loading it, decoding in batches, and filling in a reply's form.

Decoding is constrained to the form's values, so every price is a valid one.
"""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, takewhile
from threading import Lock
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache
from transformers.utils import logging

from undercut.agents.language.model import ModelError, ModelSettings, Receive, Reply, Request
from undercut.agents.language.prompting import Choice
from undercut.core.arrays import Floats
from undercut.core.errors import InputError

# Loading changes torch's global defaults while it lasts.
_LOADING = Lock()


Tokens = Sequence[int]
Spellings = dict[tuple[int, ...], str]


@dataclass(frozen=True)
class LoadedModel:
    name: str
    model: Any
    tokenizer: Any

    @property
    def device(self) -> torch.device:
        return torch.device(self.model.device)

    @cached_property
    def control_tokens(self) -> list[int]:
        """Those that mark turns and the like, rather than spell text."""
        return sorted({*self.tokenizer.all_special_ids, *self.tokenizer.added_tokens_decoder})

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def encode_prompt(self, prompt: str) -> list[int]:
        """As a user's turn, up to where the model's reply begins."""
        if self.tokenizer.chat_template is None:
            return list(self.tokenizer.encode(prompt + "\n"))
        turn = [{"role": "user", "content": prompt}]
        return self.encode(
            self.tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
        )

    def decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True))

    def next_token_logits(self, hidden: torch.Tensor) -> torch.Tensor:
        """Over the tokenizer's vocabulary, which a model may pad with rows that spell nothing."""
        logits: torch.Tensor = self.model.get_output_embeddings()(hidden)[..., : len(self.tokenizer)].float()
        config = self.model.config
        logits = logits * getattr(config, "logit_scale", 1) / getattr(config, "logits_scaling", 1)
        cap = getattr(config, "final_logit_softcapping", None)
        return cap * torch.tanh(logits / cap) if cap else logits


def load(name: str, device: str) -> LoadedModel:
    """`name` is a folder, or a model on the Hugging Face hub. No code of the model's own is run."""
    target = choose_device(device)
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    try:
        with _LOADING:
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            model = AutoModelForCausalLM.from_pretrained(name, dtype=_dtype(target), trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(
            "The model '{model}' cannot be loaded ({reason}). Name a folder or a Hugging Face model. For a "
            "prompted agent on a server, set model.url.",
            code="model_not_loaded",
            model=name,
            reason=str(error).splitlines()[0].rstrip("."),
        ) from None
    return LoadedModel(name, model.to(target).eval().requires_grad_(False), tokenizer)


def choose_device(device: str) -> torch.device:
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if device != "cpu" and int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise InputError(
            "PyTorch finds no device '{device}'. Set the device to auto or cpu.",
            code="no_device",
            device=device,
        )
    return torch.device(device)


def _dtype(device: torch.device) -> torch.dtype:
    """Most processors only emulate bfloat16, which is then far slower than float32."""
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float32


class Decoder:
    """`hidden` holds each row's last hidden state. Gradients flow through the shared opening too.

    `adapters` names each row's LoRA adapter. Adapters change the opening's keys and values, so it is
    computed once for each.
    """

    def __init__(self, backbone: Any, prompts: Sequence[Tokens], adapters: Sequence[str] = ()) -> None:
        self._backbone = backbone
        self._device = backbone.device
        self._adapters = list(adapters)
        self._cache = DynamicCache()
        opening = shared_opening(prompts)
        # With nothing shared, each distinct first token serves as an opening.
        starts = [
            (adapters[row] if adapters else "", tuple(opening or prompt[:1]))
            for row, prompt in enumerate(prompts)
        ]
        distinct = list(dict.fromkeys(starts))
        self._mask = self._tensor([[]] * len(distinct))
        states = self._forward([tokens for _, tokens in distinct], [name for name, _ in distinct if name])
        rows = self._tensor([distinct.index(start) for start in starts])
        self._cache.batch_select_indices(rows)
        self._mask = self._mask[rows]
        self.hidden = states[:, -1][rows]
        self.feed([prompt[states.shape[1] :] for prompt in prompts])

    def feed(self, rows: Sequence[Tokens]) -> torch.Tensor:
        """Append tokens, to some rows or all; returns the state that preceded each new token."""
        before = self.hidden[:, None]
        if not any(rows):
            return before[:, :0]
        states = torch.cat([before, self._forward(rows, self._adapters)], dim=1)
        self.hidden = states[torch.arange(len(rows)), [len(row) for row in rows]]
        return states[:, :-1]

    def _forward(self, rows: Sequence[Tokens], adapters: list[str]) -> torch.Tensor:
        width = max(map(len, rows))
        real = self._tensor([[1] * len(row) + [0] * (width - len(row)) for row in rows])
        self._mask = torch.cat([self._mask, real], dim=1)
        states: torch.Tensor = self._backbone(
            input_ids=self._tensor([[*row] + [0] * (width - len(row)) for row in rows]),
            attention_mask=self._mask,
            # Padding leaves holes in the cache, which positions must skip.
            position_ids=self._mask.cumsum(dim=1)[:, -width:] - 1,
            cache=self._cache,
            use_cache=True,
            **({"adapter_names": adapters} if adapters else {}),
        ).last_hidden_state
        return states

    def _tensor(self, values: Sequence[Any]) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.long, device=self._device)


def shared_opening(prompts: Sequence[Tokens]) -> list[int]:
    columns = zip(*prompts, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]


def draw(logits: Floats, temperature: float, rng: np.random.Generator) -> int:
    """One index from the softmax. numpy draws it, so that the stream is the same on any device."""
    if temperature == 0:
        return int(logits.argmax())
    weights = np.cumsum(np.exp((logits - logits.max()) / temperature))
    return int(np.searchsorted(weights, rng.random() * weights[-1], side="right"))


def to_numpy(values: torch.Tensor) -> Floats:
    return values.detach().cpu().numpy().astype(np.float64)


class LocalModel:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._loaded = load(settings.name, settings.device)
        self._spellings: dict[tuple[Choice, str], Spellings] = {}
        self._busy = Lock()

    def complete(self, requests: Sequence[Request], receive: Receive) -> None:
        """Requests with the same fields go through the model together, `concurrency` at a time."""
        size = self._settings.concurrency
        for _, alike in groupby(range(len(requests)), key=lambda position: _fields(requests[position])):
            positions = list(alike)
            for start in range(0, len(positions), size):
                batch = positions[start : start + size]
                with self._busy, torch.inference_mode():
                    texts = self._fill([requests[position] for position in batch])
                for position, text in zip(batch, texts, strict=True):
                    receive(position, Reply(text))

    def _fill(self, requests: Sequence[Request]) -> list[str]:
        notes, choices = _fields(requests[0])
        decoder = Decoder(self._loaded.model.base_model, [self._encode(request) for request in requests])
        rngs = [np.random.default_rng(request.seed) for request in requests]
        values: dict[str, list[str]] = {}
        lead = "{"
        for note in notes:
            decoder.feed([self._loaded.encode(f'{lead}"{note}": "')] * len(requests))
            values[note] = self._write(decoder, requests, rngs, self._settings.max_tokens // len(notes))
            lead = '", '
        for name in choices:
            decoder.feed([self._loaded.encode(f'{lead}"{name}":')] * len(requests))
            end = "}" if name == choices[-1] else ","
            options = [self._spell(request.form.choices[name], end) for request in requests]
            values[name] = self._choose(decoder, requests, rngs, options)
            lead = " "
        return [
            "{" + ", ".join(f'"{name}": {column[row]}' for name, column in values.items()) + "}"
            for row in range(len(requests))
        ]

    def _encode(self, request: Request) -> list[int]:
        tokens = self._loaded.encode_prompt(request.prompt)
        needed = len(tokens) + (self._settings.max_tokens if request.form.notes else 0)
        limit = getattr(self._loaded.model.config, "max_position_embeddings", needed)
        if needed > limit:
            raise ModelError(
                "A prompt and its reply need {needed:,} tokens, but {model} holds {limit:,}. Show fewer "
                "rounds of history, or lower model.max_tokens.",
                code="context_too_small",
                needed=needed,
                model=self._loaded.name,
                limit=limit,
            )
        return tokens

    def _write(
        self, decoder: Decoder, requests: Sequence[Request], rngs: Sequence[np.random.Generator], budget: int
    ) -> list[str]:
        """Free text, up to a closing quote, the end of the turn or the budget; returned as JSON strings."""
        written: list[list[int]] = [[] for _ in requests]
        last_words = [""] * len(requests)
        writing = set(range(len(requests)))
        for _ in range(budget):
            logits = self._logits(decoder)
            step: list[list[int]] = [[] for _ in requests]
            for row in sorted(writing):
                token = draw(logits[row], requests[row].temperature, rngs[row])
                piece, quote, _ = self._loaded.decode([token]).partition('"')
                if quote or token in self._loaded.control_tokens:
                    last_words[row] = piece
                    writing.remove(row)
                else:
                    step[row].append(token)
                    written[row].append(token)
            if not writing:
                break
            decoder.feed(step)
        texts = (self._loaded.decode(tokens) + last for tokens, last in zip(written, last_words, strict=True))
        return [json.dumps(text.strip(), ensure_ascii=False) for text in texts]

    def _choose(
        self,
        decoder: Decoder,
        requests: Sequence[Request],
        rngs: Sequence[np.random.Generator],
        options: Sequence[Spellings],
    ) -> list[str]:
        """Token by token, among only those tokens that lead on to a valid value."""
        remaining = [list(spellings) for spellings in options]
        fed = 0
        while any(len(candidates) > 1 for candidates in remaining):
            logits = self._logits(decoder)
            for row, candidates in enumerate(remaining):
                if len(candidates) > 1:
                    allowed = sorted({tokens[fed] for tokens in candidates})
                    token = allowed[draw(logits[row, allowed], requests[row].temperature, rngs[row])]
                    remaining[row] = [tokens for tokens in candidates if tokens[fed] == token]
            decoder.feed([candidates[0][fed : fed + 1] for candidates in remaining])
            fed += 1
        decoder.feed([candidates[0][fed:] for candidates in remaining])
        return [spellings[candidates[0]] for spellings, candidates in zip(options, remaining, strict=True)]

    def _spell(self, choice: Choice, end: str) -> Spellings:
        """Each value's tokens. `end` closes it, so that no value is the start of another."""
        if (choice, end) not in self._spellings:
            spellings = {tuple(self._loaded.encode(f" {value}{end}")): value for value in choice.spellings}
            self._spellings[choice, end] = spellings
        return self._spellings[choice, end]

    def _logits(self, decoder: Decoder) -> Floats:
        return to_numpy(self._loaded.next_token_logits(decoder.hidden))


def _fields(request: Request) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return request.form.notes, tuple(request.form.choices)
