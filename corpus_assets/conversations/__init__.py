"""Conversations: from the rows that users have to ids and a loss mask. The steps call it, and it knows none of them.

A conversation is one record. Its `text` is all its strings, so filters, deduplication and the split take it whole.

- `rows` reads the common shapes into `messages`, and `records` keeps those in a table of text.
- `chat_format` chooses a branch's template, which `template` runs.
- `turns` finds the assistant's turns in what a template wrote, and `rendering` cuts the text there.
- `tokens` turns that into ids and a mask, and `reference` compares samples with transformers.
"""

MESSAGES, TOOLS = "messages", "tools"  # the columns of the dataset `text`, and of the tables in the store
LIST_OF_JSON = "list<json>"  # their type in that dataset
LOSS_MASK = "loss_mask"  # the column of blocks
NO_ANSWER, UNFIT, TOO_LONG = "no_answer", "unfit_for_template", "too_long"  # the reasons to drop one
GUIDE = "docs/conversations.md"
