from strop.settings.section import Section


class StackSettings(Section):
    pass
