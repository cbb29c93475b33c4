import { total } from "./basket.js";
import { percentOff } from "./coupons.js";

export function euros(cents) {
  return `€${(cents / 100).toFixed(2)}`;
}

export function receipt(lines, coupon) {
  const rows = lines.map((line) => `${line.quantity} x ${line.sku} ${euros(line.price * line.quantity)}`);
  if (percentOff(coupon) > 0) rows.push(`Coupon: ${percentOff(coupon)}% off`);
  rows.push(`Total ${euros(total(lines, coupon))}`);
  return rows.join("\n");
}
