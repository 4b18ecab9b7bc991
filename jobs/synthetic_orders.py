"""Write demo/orders.jsonl: synthetic shop orders, made up from a fixed seed. None is real."""

import json
import random
from datetime import datetime, timedelta
from pathlib import Path

ORDERS = 2000
SHELVES = {
    "baker": {"flour": 2, "yeast": 1, "butter": 4, "sugar": 2, "eggs": 3, "baking tin": 12},
    "camper": {"tent peg": 1, "gas canister": 7, "torch": 15, "rope": 9, "matches": 1, "map": 11},
    "gardener": {"seeds": 3, "compost": 8, "trowel": 10, "gloves": 6, "rope": 9, "plant pot": 4},
    "painter": {"brush": 5, "canvas": 14, "oil paint": 8, "turpentine": 6, "gloves": 6, "palette": 7},
}


def order(number: int, chance: random.Random) -> dict:
    shopper = chance.choice(list(SHELVES))
    placed = datetime(2025, 1, 1) + timedelta(minutes=chance.randrange(365 * 24 * 60))
    return {
        "id": f"order-{number:04}",
        "label": shopper,
        "placed": placed.isoformat(),
        "customer": {"country": chance.choice(["CZ", "DE", "JP"]), "member": chance.random() < 0.3},
        "items": [item(shopper, chance) for _ in range(chance.randint(2, 7))],
    }


def item(shopper: str, chance: random.Random) -> dict:
    shelf = SHELVES[shopper if chance.random() < 0.9 else chance.choice(list(SHELVES))]
    product = chance.choice(list(shelf))
    return {
        "product": product,
        "price": shelf[product],
        "offers": chance.sample(["sale", "gift"], chance.random() < 0.2),
    }


if __name__ == "__main__":
    chance, file = random.Random(0), Path("demo/orders.jsonl")
    file.parent.mkdir(exist_ok=True)
    file.write_text("".join(json.dumps(order(number, chance)) + "\n" for number in range(ORDERS)))
    print(f"{file}: {ORDERS:,} synthetic orders.")
