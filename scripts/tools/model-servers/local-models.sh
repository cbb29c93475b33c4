#!/usr/bin/env bash
# llama.cpp, Ollama, and a model that is small enough for one core. Each server has a prefix of its
# own, since Ollama crashes on the other's ggml libraries.
for package in 'llama.cpp=9222=cpu*' 'ollama=0.24.0=cpu*'; do
  micromamba create --quiet --yes --prefix "$PWD/${package%%=*}" --override-channels --channel conda-forge "$package"
done
for file in config.json model.safetensors special_tokens_map.json tokenizer.json tokenizer_config.json; do
  curl --fail --silent --show-error --location --create-dirs --output "smollm2/$file" \
    "${HF_ENDPOINT:-https://huggingface.co}/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/$file"
done
