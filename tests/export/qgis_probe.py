"""Open a project in QGIS's own Python, and print what it shows as JSON.

Usage: qgis_probe.py PROJECT IMAGE. The test reads the JSON, and does all of the judging.
"""

import json
import sys
from pathlib import Path

try:
    from qgis import core
    from qgis.PyQt.QtCore import QSize
    from qgis.PyQt.QtGui import QColor
except ImportError:  # pytest collects this file in a Python that has no QGIS
    core = None


def render(project, layers, extent, size):
    settings = core.QgsMapSettings()
    settings.setDestinationCrs(project.crs())
    settings.setLayers(layers)
    settings.setOutputSize(QSize(*size))
    settings.setExtent(extent)
    settings.setBackgroundColor(QColor(0, 0, 0, 0))
    job = core.QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    return job.renderedImage()


def legend_of(layer):
    return [[label, colour.name()] for label, colour in layer.renderer().legendSymbologyItems()]


def probe_raster(project, layer):
    """Draw one pixel for each cell, and give the colours of a lattice of them."""
    image = render(project, [layer], layer.extent(), (layer.width(), layer.height()))
    rows, columns = (range(1, side, side // 12) for side in (layer.height(), layer.width()))
    alone = core.QgsRasterLayer(layer.source())
    return {
        "pixels": [[r, c, *image.pixelColor(c, r).getRgb()] for r in rows for c in columns],
        "legend": legend_of(layer),
        "legend_when_opened_alone": legend_of(alone),
        "abstract": layer.metadata().abstract(),
        "note_when_opened_alone": core.QgsLayerNotesUtils.layerNotes(alone),
    }


def probe_vector(project, layer, extent):
    found = {"features": sum(1 for _ in layer.getFeatures())}
    if layer.isSpatial():
        image = render(project, [layer], extent, (240, 240))
        colours = (image.pixelColor(x, y) for x in range(240) for y in range(240))
        found["drawn"] = sorted({colour.name() for colour in colours if colour.alpha() > 100})
        items = layer.renderer().legendSymbolItems()
        found["legend"] = [[item.label(), item.symbol().color().name()] for item in items]
        found["label"] = layer.labelsEnabled() and layer.labeling().settings().fieldName
    return found


def visible_names(project):
    return [x.layer().name() for x in project.layerTreeRoot().findLayers() if x.isVisible()]


def probe_themes(project):
    """Apply each theme as the menu does. Then step the time slider through every frame."""
    root, themes = project.layerTreeRoot(), project.mapThemeCollection()
    model, settings = core.QgsLayerTreeModel(root), project.timeSettings()
    slider = core.QgsTemporalNavigationObject()
    slider.setTemporalExtents(settings.temporalRange())
    slider.setAvailableTemporalRanges(core.QgsTemporalUtils.usedTemporalRangesForProject(project))
    slider.setFrameDuration(core.QgsInterval(settings.timeStep(), settings.timeStepUnit()))
    dated = settings.temporalRange().begin().isValid()
    frames = [
        slider.dateTimeRangeForFrameNumber(n) for n in range(slider.totalFrameCount() * dated)
    ]
    found = {}
    for name in themes.mapThemes():
        themes.applyTheme(name, root, model)
        layers = [node.layer() for node in root.findLayers() if node.isVisible()]
        found[name] = {
            "layers": visible_names(project),
            "frames": [
                [x.name() for x in layers if x.temporalProperties().isVisibleInTemporalRange(frame)]
                for frame in frames
            ],
        }
    return found


def probe_layout(project, picture):
    """Export the layout, and give each item's place in millimetres and what it shows."""
    (layout,) = project.layoutManager().printLayouts()
    exporter, settings = (
        core.QgsLayoutExporter(layout),
        core.QgsLayoutExporter.ImageExportSettings(),
    )
    settings.dpi = 127  # five pixels to a millimetre
    assert exporter.exportToImage(picture, settings) == exporter.Success
    items = {x.id(): x for x in layout.items() if isinstance(x, core.QgsLayoutItem)}
    boxes = {name: item.sceneBoundingRect().getCoords() for name, item in items.items()}
    view, bar, model = items["Map"].extent(), items["Scale bar"], items["Legend"].model()
    listed = (
        x for x in model.rootGroup().findLayers() if x.layer() in items["Map"].layersToRender()
    )
    return {
        "boxes": boxes,
        "extent": [view.xMinimum(), view.yMinimum(), view.xMaximum(), view.yMaximum()],
        "title": items["Title"].currentText(),
        "credits": items["Credits"].currentText(),
        "legend": {
            x.name(): [entry.data(0) for entry in model.layerLegendNodes(x)] for x in listed
        },
        "bar_metres": bar.unitsPerSegment() * bar.numberOfSegments(),
        "linked": [
            items[x].linkedMap() is items["Map"] for x in ("Scale bar", "Legend", "North arrow")
        ],
        "grid_crs": items["Map"].grid().crs().authid(),
    }


def probe(path, picture):
    project = core.QgsProject.instance()
    assert project.read(path), project.error()
    nodes = project.layerTreeRoot().findLayers()
    view = core.QgsRectangle(project.mapLayersByName("Study area")[0].extent())
    view.scale(1.05)
    layers = []
    for node in nodes:
        layer, groups, parent = node.layer(), [], node.parent()
        while parent.parent() is not None:
            groups, parent = [parent.name(), *groups], parent.parent()
        box = layer.extent()
        found = {
            "name": layer.name(),
            "groups": groups,
            "source": layer.source(),
            "valid": layer.isValid(),
            "visible": node.isVisible(),
            "same_crs": layer.crs() == project.crs(),
            "bounds": [box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()],
        }
        if layer.isValid() and isinstance(layer, core.QgsRasterLayer):
            found |= probe_raster(project, layer)
        elif layer.isValid():
            found |= probe_vector(project, layer, view)
        layers.append(found)
    visible = [node.layer() for node in nodes if node.isVisible()]
    size = 1000, round(1000 * view.height() / view.width())
    render(project, visible, view, size).save(picture)
    return {
        "version": core.Qgis.QGIS_VERSION,
        "title": project.title(),
        "abstract": project.metadata().abstract(),
        "crs": project.crs().authid(),
        "layers": layers,
        "layout": probe_layout(project, str(Path(picture).with_name("layout.png"))),
        "themes": probe_themes(project),
    }


if __name__ == "__main__":
    project_file, picture_file = sys.argv[1:]
    application = core.QgsApplication([], False, str(Path(picture_file).parent / "profile"))
    application.initQgis()
    print(json.dumps(probe(project_file, picture_file)))
    core.QgsProject.instance().clear()
    application.exitQgis()
