"""Figures from "Effect of Gender, Pose and Camera Distance on Human Body Dimensions Estimation".

They are mean absolute errors in mm, in the order of `ORDER`, for SMPL bodies and folds of images.
"""

from math import nan

ORDER = {
    "shoulder_width_m": "Shoulder",
    "right_arm_length_m": "Right arm",
    "left_arm_length_m": "Left arm",
    "inseam_m": "Inseam",
    "chest_circumference_m": "Chest",
    "waist_circumference_m": "Waist",
    "pelvis_circumference_m": "Pelvis",
    "height_m": "Height",
}
MAE = {
    "4m": (15.50, 13.33, 15.54, 22.26, 28.71, 27.74, 27.57, 31.66),
    "5m": (13.30, 16.01, 16.09, 23.02, 27.96, 29.43, 25.15, 28.61),
    "6m": (11.93, 13.30, 12.90, 22.05, 25.93, 36.70, 23.28, 24.75),
    "sparse": (15.44, 16.80, 18.15, 29.67, 29.32, 33.48, 31.64, 40.74),
    "dense": (12.60, 15.01, 15.14, 26.49, 27.15, 27.39, 27.35, 36.71),
    "women": (12.63, 19.04, 20.25, 26.84, 34.77, 36.26, 39.18, 47.29),
    "men": (16.07, 18.64, 20.48, 31.84, 31.60, 37.94, 32.14, 52.67),
    "pose0": (12.98, 15.17, 17.54, 26.67, 27.72, 32.11, 30.91, 34.74),
    "pose1": (13.75, 15.50, 16.51, 24.12, 26.64, 30.71, 27.59, 33.37),
}
MEAN_RPE = dict(zip(MAE, (3.04, 3.03, 2.96, 3.57, 3.11, 4.09, 3.53, 3.41, 3.32), strict=True))
REGRESSION = nan, nan, nan, nan, 29.1, 37.9, 21.6, nan  # on height and weight
ANSUR_LIMITS = nan, nan, nan, 10.0, 14.0, 12.0, 12.0, 6.0  # allowed between two measurers
