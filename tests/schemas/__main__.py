from tests.schemas.generate import FOLDER, documents, text_of

FOLDER.mkdir(exist_ok=True)
for name, document in documents().items():
    (FOLDER / name).write_text(text_of(document), encoding="utf-8")
