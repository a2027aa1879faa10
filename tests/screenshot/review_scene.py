"""The made-up work that the picture of the review shows: a small shop, before and after."""

_CART = '''\
"""A customer's cart, and what it costs."""

from dataclasses import dataclass, field
from decimal import Decimal

from shop.items import Item


@dataclass
class Cart:
    items: list[Item] = field(init=False)

    def add(self, item: Item) -> None:
        self.items.append(item)

    def remove(self, item: Item) -> None:
        self.items.remove(item)

    def total(self) -> Decimal:
        """Add up all items."""
        price = sum(i.price for i in self.items)
        return round(price, 2)
'''
_CART_AFTER = (
    _CART.replace("-> Decimal:", "-> Money:")
    .replace("total(self)", "total(self, code=None)")
    .replace("all items.", "all items, after coupons.")
    .replace(
        "        return round(price, 2)",
        "        if coupon := find_coupon(code):\n"
        "            price -= coupon.discount(price)\n"
        '        return Money(round(price, 2), "EUR")',
    )
    .replace("from decimal import Decimal\n", "")
    .replace(
        "from shop.items import Item",
        "from shop.coupons import find_coupon\nfrom shop.items import Item, Money",
    )
)
_CHECKOUT = """\
def checkout(cart, form):
    order = Order(cart.items)
    order.charge(cart.total())
    return redirect("/thanks", 302)
"""
_COUPONS = '''\
"""Coupons, by their codes."""


def find_coupon(code: str | None) -> Coupon | None:
    return COUPONS.get(code.upper()) if code else None
'''
_TEST = "def test_an_empty_cart_is_free():\n    assert Cart().total() == 0\n"

BEFORE = {
    "README.md": "# Shop\n",
    "shop/cart.py": _CART,
    "shop/checkout.py": _CHECKOUT,
    "shop/promo.py": "SALE = 0.9\nENDS = None\n",
    "tests/test_cart.py": _TEST,
    "web/basket.html": "<form>\n  <button>Pay</button>\n</form>\n",
    "web/basket.css": "form {\n  margin: 0;\n}\n",
}
AFTER = {
    "README.md": "# Shop\n\nA cart takes one coupon.\n",
    "shop/cart.py": _CART_AFTER,
    "shop/checkout.py": _CHECKOUT.replace("total()", "total(form.coupon)").replace("302", "303"),
    "shop/coupons.py": _COUPONS,
    "shop/promo.py": None,
    "tests/test_cart.py": _TEST.replace("total()", "total().amount"),
    "tests/test_coupons.py": 'def test_case_is_ignored():\n    assert find_coupon("spring")\n',
    "web/basket.html": '<form>\n  <input name="coupon">\n  <button>Pay</button>\n</form>\n',
    "web/basket.css": "form {\n  display: flex;\n  gap: 1em;\n}\n",
}
COMMENTS = {
    "shop/cart.py:22-23": "A coupon larger than the cart makes the total negative. Stop at zero.",
    "tests/test_coupons.py:2": "Test an unknown code too.",
}
