from strop.settings.section import Section


class SharpenSettings(Section):
    pass
