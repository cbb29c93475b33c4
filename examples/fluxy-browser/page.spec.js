const { test, expect } = require("@playwright/test");

test("the page offers an export", async ({ page }) => {
  await page.goto("http://127.0.0.1:38471/");
  await expect(page.getByRole("button")).toHaveText("Export", { timeout: 1000 });
  await page.screenshot({ path: ".fluxy/screenshots/export.png" });
});
