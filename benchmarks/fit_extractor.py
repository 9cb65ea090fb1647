"""Fits the extractor's network to the development split of WCXB, and writes its weights into the package.

Several networks are fitted to the labels, and one more learns their mean odds, which is steadier than any of them.
Raise the `revision` of the web formats afterwards, so that users' pages are extracted again. It needs torch.
"""

import argparse
import random
import zlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from extractor_examples import Example, cut_down, example_of
from torch.nn import functional
from wcxb import Page, read_split, summary, words_in

from corpus_assets.steps.read.formats.web.main_text import main_texts
from corpus_assets.steps.read.formats.web.network import WEIGHTS_FILE, Inputs, block_states, inputs_of, log_odds
from corpus_assets.steps.read.formats.web.tree import PAGE, Tree
from corpus_assets.steps.read.formats.web.words import UNKNOWN, Vocabulary, first_words, type_words, words_of

TEACHERS = 4
PAGES_IN_BATCH, LEARNING_RATE = 8, 6e-3
FEWEST_SITES = {"tag": 5, "name": 15, "first word": 40}  # that must have a word, so that none stands for one site
CUT_COPIES, CUT_SHARE = 8, 0.5
KINDS = ["article", "collection", "documentation", "forum", "listing", "product", "service"]
ARTICLE_STRICTNESS = 1  # an article is easy to find whole, so what costs there is the teasers and comments around it
FOLDS = 4


@dataclass(frozen=True)
class Course:
    width: int
    layers: int
    epochs: int


TEACHER, STUDENT = Course(width=32, layers=3, epochs=14), Course(width=24, layers=2, epochs=40)


@dataclass(frozen=True)
class Lesson:
    inputs: Inputs
    is_main: np.ndarray
    word_counts: np.ndarray  # of each paragraph
    kind: int


def sort_of(word: str) -> str:
    return {"<": "tag", '"': "first word"}.get(word[0], "name")


def vocabulary_of(examples: list[tuple[Page, Example]]) -> Vocabulary:
    seen = set()
    for page, example in examples:
        seen |= {(page.site, word) for name in set(example.layout.names) for word in words_of(name)}
        seen |= {(page.site, word) for word in first_words(example.layout.paragraphs) + type_words(example.head)}
    sites = Counter(word for _, word in seen)
    return Vocabulary(sorted(word for word, count in sites.items() if count >= FEWEST_SITES[sort_of(word)]))


def lessons_of(page: Page, example: Example, vocabulary: Vocabulary) -> list[Lesson]:
    """The whole page, and then its cut copies."""
    draw, lessons = random.Random(page.name), []
    for copy in [example, *(cut_down(example, draw) for _ in range(CUT_COPIES))]:
        word_counts = np.array([len(words_in(line)) + 1 for line in copy.layout.paragraphs])
        inputs = inputs_of([copy.page], vocabulary)
        lessons.append(Lesson(inputs, copy.is_main, word_counts, KINDS.index(page.kind)))
    return lessons


def with_words_hidden(inputs: Inputs, sorts: np.ndarray, draw: np.random.Generator) -> Inputs:
    """Hide some words, and at times all names or all first words. So they stay hints, in any language."""
    is_hidden = (draw.random(len(sorts)) < 0.4) & (sorts != "tag")
    is_hidden |= (sorts == "name") & (draw.random() < 0.2)
    is_hidden |= (sorts == "first word") & (draw.random() < 0.4)
    return replace(inputs, words=np.where(is_hidden[inputs.words], UNKNOWN, inputs.words))


def joined(arrays: list[np.ndarray]) -> torch.Tensor:
    tensor = torch.from_numpy(np.concatenate(arrays))
    return tensor.float() if tensor.is_floating_point() else tensor


def batch_of(pages: list[Inputs]) -> Inputs:
    """The pages as one forest."""
    starts = np.cumsum([0, *(len(page.sizes) for page in pages[:-1])])
    trees = [vars(page.tree) for page in pages]
    numbers = {
        name: joined([tree[name] + start for tree, start in zip(trees, starts, strict=True)]) for name in trees[0]
    }
    forest = Tree(**numbers | {"depths": joined([page.tree.depths for page in pages])})
    others = (name for name in vars(pages[0]) if name != "tree")
    return Inputs(forest, **{name: joined([getattr(page, name) for page in pages]) for name in others})


def random_weights(measures: int, words: int, width: int, layers: int) -> dict[str, torch.Tensor]:
    shapes_and_spreads = {
        "measures": ((measures, width), 0.08),
        "words": ((words, width), 0.03),
        "bias": ((width,), 0.08),
        "neighbours": ((layers, 5 * width, width), 0.04),
        "inside": ((layers, width, width), 0.04),
        "around": ((layers, width, width), 0.04),
        "biases": ((layers, width), 0.04),
        "output": ((width,), 0.1),
        "output_bias": ((1,), 0),
        "kinds": ((width, len(KINDS)), 0.1),
    }
    return {
        name: (torch.randn(shape) * spread).requires_grad_() for name, (shape, spread) in shapes_and_spreads.items()
    }


def loss_of(weights: dict, inputs: Inputs, lessons: list[Lesson], targets: torch.Tensor) -> torch.Tensor:
    """Cross-entropy and 1 - F1, in which each page counts alike. Guessing its kind tells comments from a forum."""
    states = block_states(weights, inputs, lambda values: functional.dropout(values, 0.1))
    odds = log_odds(weights, states, inputs.tree)
    roots, page_of_paragraph = inputs.tree.neighbours[inputs.tree.leaves, PAGE].unique(return_inverse=True)

    def by_page(values: torch.Tensor) -> torch.Tensor:
        return torch.zeros(len(lessons)).index_add(0, page_of_paragraph, values)

    words = joined([lesson.word_counts for lesson in lessons]).float()
    emphasis, kept = words**0.75, words * odds.sigmoid()
    kinds = torch.tensor([lesson.kind for lesson in lessons])
    is_clutter_of_article = (kinds == KINDS.index("article"))[page_of_paragraph] * (1 - targets)
    cost = 1 + ARTICLE_STRICTNESS * is_clutter_of_article
    errors = cost * functional.binary_cross_entropy_with_logits(odds, targets, reduction="none")
    cross_entropy = by_page(emphasis * errors) / (by_page(emphasis * targets + 0.01) * by_page(emphasis)).sqrt()
    f1 = 2 * by_page(kept * targets) / by_page(cost * kept + words * targets)
    return (
        cross_entropy.mean() + 1 - f1.mean() + 0.1 * functional.cross_entropy(states[roots] @ weights["kinds"], kinds)
    )


def fit(pages: list[list[Lesson]], vocabulary: Vocabulary, course: Course, seed: int, teachers: list[dict]) -> dict:
    """Return the running mean of the weights, which is steadier than the last."""
    torch.manual_seed(seed)
    draw = np.random.default_rng(seed)
    sorts = np.array(["", *map(sort_of, vocabulary.words)])
    weights = random_weights(pages[0][0].inputs.measures.shape[1], len(sorts), course.width, course.layers)
    mean = {name: values.detach().clone() for name, values in weights.items()}
    order = np.concatenate([draw.permutation(len(pages)) for _ in range(course.epochs)])
    batches = np.array_split(order, len(order) // PAGES_IN_BATCH)
    optimizer = torch.optim.AdamW(weights.values(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, len(batches), pct_start=0.1, anneal_strategy="linear", final_div_factor=0.2
    )
    for batch in batches:
        copies = draw.integers(1, CUT_COPIES + 1, len(batch)) * (draw.random(len(batch)) < CUT_SHARE)
        lessons = [pages[page][copy] for page, copy in zip(batch, copies, strict=True)]
        inputs = batch_of([with_words_hidden(lesson.inputs, sorts, draw) for lesson in lessons])
        opinions = [log_odds(teacher, block_states(teacher, inputs), inputs.tree).sigmoid() for teacher in teachers]
        targets = torch.stack([joined([lesson.is_main for lesson in lessons]).float(), *opinions]).mean(0)
        optimizer.zero_grad()
        loss_of(weights, inputs, lessons, targets).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        optimizer.step()
        schedule.step()
        for name, values in weights.items():
            mean[name].lerp_(values.detach(), 0.003)
    return mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path, help="a clone of WCXB")
    parser.add_argument("--hold-out", type=int, choices=range(FOLDS), help="only score this quarter of the sites")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)

    held_out, taught = [], []
    for page in read_split(options.clone, "dev"):
        example = example_of(page)
        if zlib.crc32(page.site.encode()) % FOLDS == options.hold_out:
            held_out.append((page, example))
        elif example.is_main.any():
            taught.append((page, example))
    vocabulary = vocabulary_of(taught)
    pages = [lessons_of(page, example, vocabulary) for page, example in taught]
    pages += [lessons for lessons in pages if KINDS[lessons[0].kind] == "forum"]  # they are few, and worth the most
    teachers = [fit(pages, vocabulary, TEACHER, seed, []) for seed in range(TEACHERS)]
    student = fit(pages, vocabulary, STUDENT, TEACHERS, teachers)
    weights = {name: values.half().numpy() for name, values in student.items() if name != "kinds"}

    if held_out:
        texts = main_texts([example.page for _, example in held_out], vocabulary, weights)
        print(summary([page for page, _ in held_out], texts))
    else:
        np.savez_compressed(WEIGHTS_FILE, vocabulary=vocabulary.words, **weights)


if __name__ == "__main__":
    main()
