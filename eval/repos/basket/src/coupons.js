const COUPONS = new Map([
  ["WELCOME", 10],
  ["STAFF", 25],
]);

export function percentOff(code) {
  return COUPONS.get(code?.trim().toUpperCase()) ?? 0;
}
