"""The README.md of an export. It is published, so it is given nothing that could name a person or a place on disk."""

from importlib.metadata import version

import yaml

_TEXT = """\
# {family}, trained with `{method}`

This model was made by lotus-trainer {version} with the method `{method}`. The folder holds the whole, merged model
and its processor, with no adapter and no training data.

```python
from transformers import AutoModelForImageTextToText, AutoProcessor

model = AutoModelForImageTextToText.from_pretrained(folder, dtype="{dtype}")
processor = AutoProcessor.from_pretrained(folder)
```

## Limits

- This card names no subject and no data, and reports no evaluation.
- Unlearning does not prove that a fact is gone. Other prompts or further training may bring it back.
- The weights are {dtype}. Rounding or quantising them can undo what training changed.
- The licence of the model that it was made from still applies.
"""


def model_card(method: str, family: str, dtype: str) -> str:
    tags = ["lotus-trainer", method]
    header = yaml.safe_dump({"library_name": "transformers", "pipeline_tag": "image-text-to-text", "tags": tags})
    text = _TEXT.format(method=method, family=family, dtype=dtype, version=version("lotus-trainer"))
    return f"---\n{header}---\n\n{text}"
