from strop.settings.section import Section


class EvolveSettings(Section):
    pass
