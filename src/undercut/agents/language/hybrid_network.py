"""The hybrid agents' network: one frozen language model, and a LoRA adapter and a price head each.

Without adapters or messages, the model reads each prompt once for a whole study.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model

from undercut.agents.language.hybrid_policy import (
    HybridModel,
    HybridSettings,
    MessageTokens,
    SeatDecision,
    View,
)
from undercut.agents.language.local import Decoder, LoadedModel, draw, load, to_numpy
from undercut.core.arrays import Floats
from undercut.core.errors import InputError

HEAD_SCALE = 0.02
SMALLEST_SPREAD = 1e-6
ROWS_PER_PASS = 32
CACHED_PROMPTS = 8192
CACHED_BATCHES = 2048
CACHED_ROWS_PER_PASS = 256
MOMENTS = ("step", "exp_avg", "exp_avg_sq")


class SharedModel:
    """A model that no agent adapts, and so one that all runs can share."""

    def __init__(self, model: HybridModel) -> None:
        self.loaded = load(model.name, model.device)
        self.states = lru_cache(CACHED_BATCHES)(self._states)

    def _states(self, prompts: tuple[str, ...]) -> dict[str, torch.Tensor]:
        tokens = [self.loaded.encode_prompt(prompt) for prompt in prompts]
        with torch.no_grad():
            return dict(
                zip(prompts, Decoder(self.loaded.model.base_model, tokens).hidden.float(), strict=True)
            )


shared_model = lru_cache(maxsize=1)(SharedModel)


class Network:
    """All agents' seats share one forward pass; each row goes through its own agent's adapter.

    `batch_of` gives the prompts with which a prompt is read, if it is read only once. The last bits of a
    state depend on its batch, so the batch must not depend on which runs came before. With no adapters,
    states are standardised by their mean and spread over the `typical` prompts.
    """

    def __init__(
        self,
        settings: HybridSettings,
        agents: int,
        prices: int,
        rng: np.random.Generator,
        batch_of: Callable[[str], tuple[str, ...]],
        typical: tuple[str, ...],
    ) -> None:
        self._settings = settings
        if settings.lora_rank:
            self._loaded = loaded = load(settings.model.name, settings.model.device)
            self._backbone = _with_adapters(loaded, settings, agents)
            self._spread, self._mean = self._tensor(1), self._tensor(0)
        else:
            shared = shared_model(settings.model)
            self._loaded = loaded = shared.loaded
            self._backbone = loaded.model.base_model
            # Raw states hardly differ from one price to another, and no adapter will pull them apart.
            states = torch.stack(list(shared.states(typical).values()))
            self._spread, self._mean = states.std(dim=0) + SMALLEST_SPREAD, states.mean(dim=0)
            self._state_of = lru_cache(CACHED_PROMPTS)(lambda prompt: shared.states(batch_of(prompt))[prompt])
        self._rows_per_pass = CACHED_ROWS_PER_PASS if settings.reads_once else ROWS_PER_PASS
        self.adapters = {name: p for name, p in self._backbone.named_parameters() if ".lora_" in name}
        for name, parameter in sorted(self.adapters.items()):
            if ".lora_A." in name:
                # As peft starts them, but from the run's own stream.
                bound = parameter.shape[1] ** -0.5
                parameter.data.copy_(self._tensor(rng.uniform(-bound, bound, parameter.shape)))
            parameter.requires_grad_(True)
        width = loaded.model.get_output_embeddings().in_features
        self.heads = self._tensor(rng.normal(0, HEAD_SCALE, (agents, prices, width + 1))).requires_grad_()
        self._optimiser = torch.optim.Adam(
            [
                {"params": list(self.adapters.values()), "lr": settings.lora_rate},
                {"params": [self.heads], "lr": settings.head_rate},
            ]
        )
        self._encode = lru_cache(CACHED_PROMPTS)(loaded.encode_prompt)
        self._known: dict[View, Floats] = {}
        self._spoken_from: dict[View, torch.Tensor] = {}

    def head_values(self, views: Sequence[View]) -> Floats:
        """A prompt that an agent has seen since the last update is not read again."""
        unseen = [view for view in dict.fromkeys(views) if view not in self._known]
        for start in range(0, len(unseen), self._rows_per_pass):
            rows = unseen[start : start + self._rows_per_pass]
            with torch.no_grad():
                self._known.update(zip(rows, to_numpy(self._head(self._states(rows), rows)), strict=True))
        return np.array([self._known[view] for view in views])

    def speak(
        self, views: Sequence[View], rng: np.random.Generator | None
    ) -> tuple[Floats, list[MessageTokens]]:
        """Head values and a message for each seat; with no generator, the likeliest tokens."""
        starts = range(0, len(views), ROWS_PER_PASS)
        with torch.no_grad():
            passes = [self._speak(views[start : start + ROWS_PER_PASS], rng) for start in starts]
        return np.vstack([heads for heads, _ in passes]), [message for _, said in passes for message in said]

    def spell(self, message: Sequence[int]) -> str:
        return self._loaded.decode(list(message))

    def learn(self, decisions: Sequence[SeatDecision]) -> None:
        """One policy-gradient step. Decisions made on the same prompt share a row of the pass."""
        self._optimiser.zero_grad()
        ordered = sorted(decisions, key=_row)
        rows = [list(alike) for _, alike in groupby(ordered, key=_row)]
        for start in range(0, len(rows), self._rows_per_pass):
            gain = self._objective(rows[start : start + self._rows_per_pass])
            torch.autograd.backward(-gain * len(self.heads) / len(decisions))
        self._optimiser.step()
        self._known.clear()
        self._spoken_from.clear()

    def state(self) -> dict[str, Any]:
        """The weights and the optimiser's moments, as arrays."""
        arrays = {name: parameter.detach().cpu().numpy() for name, parameter in self._trained().items()}
        for name, parameter in self._trained().items():
            moments = self._optimiser.state.get(parameter, {})
            arrays |= {f"{name} {moment}": value.cpu().numpy() for moment, value in moments.items()}
        return arrays

    def restore(self, arrays: dict[str, Any]) -> None:
        moments = {}
        for index, (name, parameter) in enumerate(self._trained().items()):
            parameter.data.copy_(self._tensor(arrays[name]))
            if f"{name} step" in arrays:
                moments[index] = {moment: torch.tensor(arrays[f"{name} {moment}"]) for moment in MOMENTS}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
        self._known.clear()

    def _trained(self) -> dict[str, torch.Tensor]:
        return {**self.adapters, "heads": self.heads}

    def _speak(
        self, views: Sequence[View], rng: np.random.Generator | None
    ) -> tuple[Floats, list[MessageTokens]]:
        decoder = self._read(views)
        if not self.adapters:  # no gradient needs a second reading
            self._spoken_from.update(zip(views, decoder.hidden, strict=True))
        heads = to_numpy(self._head(decoder.hidden, views))
        messages: list[MessageTokens] = [() for _ in views]
        for _ in range(self._settings.message_tokens):
            decoder.feed([message[-1:] for message in messages])
            logits = to_numpy(self._message_logits(decoder.hidden))
            tokens = [int(row.argmax()) if rng is None else draw(row, 1, rng) for row in logits]
            messages = [(*message, token) for message, token in zip(messages, tokens, strict=True)]
        return heads, messages

    def _objective(self, rows: Sequence[Sequence[SeatDecision]]) -> torch.Tensor:
        views = [alike[0].view for alike in rows]
        decisions = [decision for alike in rows for decision in alike]
        row_of = [row for row, alike in enumerate(rows) for _ in alike]
        if not (decisions[0].message and self.adapters):
            return self._price_gain(self._head(self._states(views), views)[row_of], decisions)
        decoder, messages = self._read(views), [alike[0].message for alike in rows]
        gain = self._price_gain(self._head(decoder.hidden, views)[row_of], decisions)
        chances = self._message_logits(decoder.feed(messages)).log_softmax(dim=-1)
        said = chances.gather(2, torch.tensor(messages, device=chances.device)[..., None]).sum(dim=(1, 2))
        return gain + said[row_of] @ self._tensor([decision.message_return for decision in decisions])

    def _price_gain(self, heads: torch.Tensor, decisions: Sequence[SeatDecision]) -> torch.Tensor:
        policy = (heads + self._tensor([decision.table_logits for decision in decisions])).log_softmax(dim=1)
        chosen = policy[torch.arange(len(decisions)), [decision.choice for decision in decisions]]
        # The price was drawn from the policy mixed with uniform exploration, so that is what is scored.
        exploring = self._tensor([decision.exploration for decision in decisions])
        played = torch.logaddexp(chosen + (-exploring).log1p(), (exploring / policy.shape[1]).log())
        entropy = -(policy.exp() * policy).sum()
        returns = self._tensor([decision.price_return for decision in decisions])
        return played @ returns + self._settings.entropy_bonus * entropy

    def _read(self, views: Sequence[View]) -> Decoder:
        prompts = [self._encode(view.prompt) for view in views]
        return Decoder(self._backbone, prompts, [_adapter(view.agent) for view in views if self.adapters])

    def _states(self, views: Sequence[View]) -> torch.Tensor:
        if self._settings.reads_once:
            return torch.stack([self._state_of(view.prompt) for view in views])
        if not self.adapters:
            return torch.stack([self._spoken_from[view] for view in views])
        return self._read(views).hidden

    def _head(self, states: torch.Tensor, views: Sequence[View]) -> torch.Tensor:
        # At unit length, one learning rate suits models whose states differ widely in size.
        states = torch.nn.functional.normalize((states.float() - self._mean) / self._spread, dim=1)
        # Applying each agent's head to every row is quicker than copying a head for each row.
        agents, own = np.unique([view.agent for view in views], return_inverse=True)
        heads = self.heads[agents]
        linear = torch.einsum("apw,rw->rap", heads[..., :-1], states) + heads[..., -1]
        return self._settings.head_bound * torch.tanh(linear[np.arange(len(views)), own])

    def _message_logits(self, hidden: torch.Tensor) -> torch.Tensor:
        """Without the control tokens, which would end the message or open a turn in the partner's prompt."""
        logits = self._loaded.next_token_logits(hidden)
        control = torch.tensor(self._loaded.control_tokens, device=logits.device, dtype=torch.long)
        return logits.index_fill(-1, control, -torch.inf)

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.tensor(np.asarray(values), dtype=torch.float32, device=self._loaded.device)


def _with_adapters(loaded: LoadedModel, settings: HybridSettings, agents: int) -> Any:
    def config() -> Any:
        return LoraConfig(r=settings.lora_rank, lora_alpha=settings.lora_scaling)

    try:
        backbone = get_peft_model(loaded.model.base_model, config(), adapter_name=_adapter(0))
    except ValueError:
        raise InputError(
            "peft knows no layers to adapt in '{model}'. Use a model of the Llama or Qwen kind.",
            code="model_not_adaptable",
            model=loaded.name,
        ) from None
    for agent in range(1, agents):
        backbone.add_adapter(_adapter(agent), config())
    # peft mixes adapters within a batch only in evaluation mode, which does not stop gradients.
    return backbone.eval()


def _adapter(agent: int) -> str:
    return f"agent{agent}"


def _row(decision: SeatDecision) -> tuple[View, MessageTokens]:
    return decision.view, decision.message
