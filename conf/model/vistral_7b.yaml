name: Viet-Mistral/Vistral-7B-Chat
