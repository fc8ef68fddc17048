from strop.settings.section import Section


class MonitorSettings(Section):
    pass
