module code.invalid/acme/limiter

go 1.22
