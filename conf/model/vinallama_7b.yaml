name: vilm/vinallama-7b-chat
