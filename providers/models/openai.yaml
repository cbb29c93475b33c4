# OpenAI's API, or with OPENAI_BASE_URL any server that is compatible with it.
rank: 2
serves: [gpt-*, o3*, o4*]
keys:
  - {variable: OPENAI_API_KEY}
endpoints:
  # Over Chat, OpenAI's newer models refuse tools unless their reasoning is off.
  - {url: "${OPENAI_BASE_URL}", models: [gpt-5.*, gpt-6*], wires: [responses, chat]}
  # Every compatible server has Chat, but only some have Responses.
  - {url: "${OPENAI_BASE_URL}", wires: [chat, responses]}
  - {url: "https://api.openai.com/v1", wires: [responses, chat]}
headers:
  OpenAI-Organization: ${OPENAI_ORG_ID}
  OpenAI-Project: ${OPENAI_PROJECT_ID}
default_model: gpt-6.2-sol
