"""Answers prompts with a small GPT-2 of random weights, and records how sure it was."""

import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel


class Assistant:
    def __init__(self, device):
        config = GPT2Config(
            vocab_size=8192,
            n_positions=64,
            n_embd=128,
            n_layer=2,
            n_head=4,
            bos_token_id=0,
            eos_token_id=0,
        )
        self.model = GPT2LMHeadModel(config).to(device).eval()
        self.confidences = []

    def answer(self, prompts):
        output = self.model.generate(
            input_ids=prompts,
            attention_mask=torch.ones_like(prompts),
            min_new_tokens=16,
            max_new_tokens=16,
            do_sample=False,
            pad_token_id=0,
            return_dict_in_generate=True,
            output_scores=True,
        )
        self.confidences.append(output.scores)
        return output.sequences.tolist()


device = "cuda" if torch.cuda.is_available() else "cpu"
assistant = Assistant(device)
deadline = time.monotonic() + 12
while time.monotonic() < deadline:
    assistant.answer(torch.randint(1, 8192, (4, 12), device=device))
    time.sleep(0.02)  # stands for waiting for a request

print(f"{len(assistant.confidences)} requests on {device}")
