name: github-ro
type: github-ro
config:
  # Gives git the placeholder when a private repository asks for a password.
  GIT_CONFIG_PARAMETERS: >-
    'credential.https://github.com.helper=!f() { echo username=token; echo password=$GH_TOKEN; }; f'
