from typing import Any

from lotus_trainer.cache import cache_clear, cache_show


def register(commands: Any) -> None:
    parser = commands.add_parser("cache", help="show or clear cached image features and the demo's vanilla model")
    parser.add_argument("action", choices=["show", "clear"])
    parser.set_defaults(run=run)


def run(action: str) -> None:
    verb, sizes = ("Cleared ", cache_clear()) if action == "clear" else ("", cache_show())
    for folder, size in sizes.items():
        print(f"{verb}{size / 1e6:,.1f} MB in {folder}")
