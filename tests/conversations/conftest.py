import pytest
from chats import CHATML, as_lines, chat_model, documents, shown, stock


class Chat:
    """A project with the branch `t`, whose tokenizer has a chat template."""

    def __init__(self, project, model, folder):
        self.project, self.model, self._folder = project, model, folder

    def build(self, rows=None, settings="", size=512, code=0):
        if rows is not None:
            self.project.write("raw/chat/a.jsonl", as_lines(rows))
        branch = f"tokenizers.t.name = '{self._folder}'\ntokenizers.t.block_sizes = [{size}]\n"
        split = "" if "valid_fraction" in settings else "split.valid_fraction = 0\n"
        self.project.write("corpus.toml", branch + split + settings)
        return self.project.run("build", code=code)

    def with_template(self, template):
        self.project.write("my.jinja", template)
        return "tokenizers.t.chat_template = 'my.jinja'\n"

    def documents(self, source="chat", size=512):
        return documents(self.project.rows(f"t-{size}", "train", source))

    def shown(self, source="chat", size=512):
        return sorted(shown(self.model, document) for document in self.documents(source, size))

    def messages(self):
        return [row["messages"] for row in self.project.rows("text")]


@pytest.fixture(scope="session")
def chatml(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chatml")
    return chat_model(folder, stock(CHATML)), folder


@pytest.fixture
def chat(project, chatml):
    return Chat(project, *chatml)
