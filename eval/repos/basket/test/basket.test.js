import assert from "node:assert/strict";
import test from "node:test";

import { total } from "../src/basket.js";

const mugs = (quantity) => [{ sku: "mug", price: 1250, quantity }];

test("a small order pays for shipping", () => {
  assert.equal(total(mugs(1)), 1745);
});

test("a large order ships free", () => {
  assert.equal(total(mugs(5)), 6250);
});

test("a coupon comes off the goods", () => {
  assert.equal(total(mugs(2), "WELCOME"), 2745);
});
