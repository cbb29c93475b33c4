# Azure OpenAI. A model's id is the name of its deployment.
rank: 9
also_named: [azure-openai]
serves: [gpt-*, o3*, o4*]
keys:
  - {variable: AZURE_OPENAI_API_KEY, as: api-key}
  - {variable: AZURE_OPENAI_AD_TOKEN}
endpoints:
  - {url: "${AZURE_OPENAI_ENDPOINT}/openai/v1", wires: [responses, chat]}
# A deployment is named after its model unless its owner chose otherwise.
default_model: ["${AZURE_OPENAI_DEPLOYMENT}", gpt-6.2-sol]
