#!/usr/bin/env bash
# Playwright's test runner. The browser is the system's chromium.
npm install --silent --no-save --ignore-scripts --prefix . @playwright/test@1.66.1
