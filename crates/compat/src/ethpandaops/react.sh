#!/bin/sh
# Notes a reaction, which the post phase makes.
remove=false
if [ "$1" = --remove ]; then
  remove=true
  shift
fi
case $* in
  eyes | 👀) name=eyes ;;
  rocket | 🚀) name=rocket ;;
  heart | ❤*) name=heart ;;
  hooray | tada | 🎉) name=hooray ;;
  laugh | 😄) name=laugh ;;
  confused | 😕) name=confused ;;
  -1 | 👎) name=-1 ;;
  +1 | 👍) echo "The thumbs-up follows from an empty list of findings." && exit ;;
  *) echo "usage: react [--remove] eyes|rocket|heart|hooray|laugh|confused|-1" >&2 && exit 2 ;;
esac
echo "$name $remove" >>"$HARNESS_OUTPUT_DIR/reactions"
