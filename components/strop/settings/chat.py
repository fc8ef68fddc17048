from strop.settings.section import Section


class ChatSettings(Section):
    pass
