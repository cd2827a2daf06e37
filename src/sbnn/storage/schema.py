"""Format 3: the name and fields of each record in the file, and the class that it is read into.

docs/model-file.md says what they mean. Where a class's attribute has another name than the
file's field, that is written `field=attribute`, so classes can change while the file does not.
"""

from pkgutil import resolve_name
from typing import Any

RECORDS = {
    "joint": "model.joint:Joint models targets correlation",
    "model": "model.model:Model posterior=predictor noise link novelty summary seen conformal rare "
    "population",
    "rare_values": "distributions.rare:RareValues middle rows sums",
    "seen": "model.model:Seen inputs rows inliers sites kept query",
    "summary": "model.model:Summary target rows updated_rows least_seen most_seen prior devices "
    "scores history weight_unit censored_rows classes new_fit_due",
    "scores": "distributions.scores:Scores rmse ll crps coverage width",
    "class_scores": "distributions.scores:ClassScores rmse ll crps coverage width log_loss "
    "accuracy",
    "rows": "rows:Rows cells=x y known_error censoring weight group fold",
    "kept": "model.model:RefitState members folds optimism query",
    "table": "encoding.schema:Schema names columns spellings form time directions "
    "contrasts=whitening clocks",
    "network_table": "own.schema:NetworkSchema names columns spellings form network shape whole "
    "seed arrays narrow fading rotation probe",
    "fading": "own.fading:Fading low high lengths size",
    "linear": "processes.linear:LastLayer weights noise least_noise",
    "gaussian_weights": "processes.linear:GaussianWeights mean root",
    "contrasts": "encoding.whitening:Whitening at whitening",
    "spelling": "parsing.spelling:Spelling kind decimal unit order missing marks middle_year zone",
    "numbers": "encoding.columns:NumberColumn name gaps typical low high link codes",
    "constant": "encoding.columns:ConstantColumn name gaps typical low high link codes",
    "topic": "encoding.texts:TopicColumn name gaps typical low high link",
    "text": "encoding.texts:TextColumn name gaps typical low high link terms rarity topics buckets",
    "exposure": "encoding.columns:ExposureColumn name gaps typical low high link",
    "dates": "encoding.columns:DateColumn name gaps typical low high link zone cycles counts "
    "clock_changes utc_offsets",
    "levels": "encoding.categories:CategoryColumn name gaps typical levels",
    "many_levels": "encoding.categories:ManyLevelsColumn name gaps typical levels rows",
    "link": "distributions.link:Link origin unit knee center scale lower upper",
    "link_by_quadrature": "storage.version_2:LinkByQuadrature origin unit knee center scale "
    "lower upper",
    "intercepts": "distributions.link:Intercepts lower intercepts ceiling",
    "predictor": "predictor.predictor:Predictor function table=schema outputs effects added "
    "reversion calibration gap_factor moved wary",
    "compact": "predictor.compact:Compact projections box network corrects network_share "
    "slopes original",
    "projection": "predictor.projection:Projection inducing weights roots inflation",
    "network": "predictor.network:Network encoder weights biases",
    "encoder": "predictor.network:Encoder reads scales ramped starts slopes embedding",
    "embedding": "predictor.network:Embedding coded embedded table",
    "reweighted": "predictor.reweighted:Reweighted ensemble shift root",
    "added_levels": "predictor.effects:AddedLevels column codes means variances",
    "box": "numerics.boxes:Box low high fade_rate",
    "variance_map": "processes.calibrated:VarianceMap raw calibrated",
    "calibrated": "processes.calibrated:Calibrated base variances",
    "veering": "storage.version_1:Veering base slopes",
    "borrowing": "processes.borrowing:Borrowing base lenders targets coefficients constant",
    "effects": "predictor.effects:Effects coded starts means variances",
    "blend": "processes.blend:Blend base ensembles shares noise_shares box",
    "sparse": "processes.sparse:SparsePosterior inducing to_error weights",
    "inducing": "processes.sparse:Inducing prior points to_basis",
    "independent": "processes.independent:Independent parts",
    "gaussian_process": "priors.gaussian_process:GaussianProcess factors products amplitudes "
    "width noise_variance group_variance level_variance",
    "factor": "priors.factor:Factor kernel reads blocks units lengthscales",
    "simulated": "priors.simulator:SimulatedProcess simulator table=schema link seed "
    "noise_variance count keep_signs",
    "linearised": "priors.linearised:Linearised formula width reads origins units transform offset "
    "factor best levels shifts spreads departure noise_variance group_variance proportional "
    "mean_square",
    "estimate": "priors.formula:Estimate mean covariance degrees spreads levels group_means "
    "group_deviations gain",
    "ensemble": "processes.ensemble:Ensemble network inputs weights draws",
    "last_layer": "networks.last_layer:GaussianLastLayer depth width rank smooth",
    "monotone": "networks.monotone:Monotone depth width rank smooth",
    "mean_field": "networks.mean_field:MeanField width samples",
    "inputs": "networks.base:Inputs low high scales hatted hats least_noise coded embedded "
    "slopes clocks forgetting",
    "hats": "numerics.hats:Hats knots rise fall height",
    "noise": "likelihoods.noise:NoiseModel likelihood covariates coefficients known_error floor "
    "scales",
    "steady_noise": "likelihoods.steady:SteadyNoise likelihood covariates coefficients known_error "
    "floor scales typical_variance typical_sources",
    "categorical": "likelihoods.categorical:Categorical outputs",
    "widened": "likelihoods.widened:Widened base",
    "covariates": "likelihoods.covariates:Covariates low high center scale levels",
    "scale_mixture": "distributions.predictive:ScaleMixture chances factors",
    "conformal": "distributions.conformal:Conformal misses levels",
    "novelty": "encoding.novelty:Novelty table=schema weights clusters low high center whitening "
    "usual ranked saturation",
    "clusters": "encoding.clusters:Clusters means rows spread discrete",
    "novelty_by_rows": "storage.version_2:NoveltyByRows table=schema weights reference low high "
    "center whitening usual ranked neighbours saturation",
    "fit": "model.joint:Fit joint exact",
    "forecaster": "forecasting.forecaster:Fitted history model given",
    "history": "forecasting.history:History columns keys starts times y inputs sides",
    "series_columns": "forecasting.history:Columns time target by inputs levels spellings code",
    "time_code": "forecasting.codes:Code kind offset digits",
    "forecast_model": "forecasting.model:ForecastModel prior seasons bounds pools",
    "pool": "forecasting.model:Pool networks widening leads trust",
    "series_prior": "forecasting.prior:SeriesPrior bank=samples effects profiles "
    "log_odds scale_temper ceiling doubt robust",
    "bank": "forecasting.samples:ParameterSamples structure members log_weights usual_change "
    "evidence_life scale_life",
    "structure": "forecasting.structure:Structure seasons year trend season powers spikes sharpest",
    "season": "forecasting.structure:Season period name clock",
    "profile": "forecasting.profiles:Profile season shares",
    "known_effects": "forecasting.effects:Effects design member means variances",
    "design": "forecasting.design:Design relative units hats holidays step month_days flags "
    "by_hour sundays",
}
# Classes go by name, so that only those in a file are imported.
_HOMES = {record: f"sbnn.{line.split()[0]}" for record, line in RECORDS.items()}
_AT_HOME = {home: record for record, home in _HOMES.items()}


def record_of(value: Any) -> str | None:
    return _AT_HOME.get(f"{type(value).__module__}:{type(value).__qualname__}")


def attributes(record: str) -> dict[str, str]:
    """For each of its fields in the file, the attribute that holds it."""
    return {f.partition("=")[0]: f.rpartition("=")[2] for f in RECORDS[record].split()[1:]}


def build(record: str, fields: dict[str, Any]) -> Any:
    """A field that a file lacks takes its default, if it has one."""
    names = attributes(record)
    return resolve_name(_HOMES[record])(**{names[field]: value for field, value in fields.items()})
