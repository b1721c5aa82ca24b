"""Give a pipeline a plugged tokenizer. It needs torch."""

from transformers import AutoTokenizer, pipeline

import hfplug

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

if __name__ == "__main__":
    tokenizer = hfplug.plug(AutoTokenizer.from_pretrained(MODEL))
    classify = pipeline("text-classification", model=MODEL, tokenizer=tokenizer)
    for text in ["A warm, funny film.", "Two hours that I will never get back."]:
        print(classify(text)[0]["label"], text)
