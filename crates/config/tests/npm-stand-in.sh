#!/bin/sh
[ "$*" = "config get registry" ] && echo https://default.example/
