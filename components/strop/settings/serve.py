from strop.settings.section import Section


class ServeSettings(Section):
    pass
