import { percentOff } from "./coupons.js";

const SHIPPING = 495;
const FREE_SHIPPING_FROM = 5000;

export function subtotal(lines) {
  return lines.reduce((sum, line) => sum + line.price * line.quantity, 0);
}

export function shipping(goods) {
  return goods >= FREE_SHIPPING_FROM ? 0 : SHIPPING;
}

export function total(lines, coupon) {
  if (lines.length === 0) return 0;
  const full = subtotal(lines);
  const goods = full - Math.round((full * percentOff(coupon)) / 100);
  return goods + shipping(goods);
}
