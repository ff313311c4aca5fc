# Any OpenAI-compatible endpoint: model=api model.name=NAME model.base_url=URL
engine: api
