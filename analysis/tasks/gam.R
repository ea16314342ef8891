# Rscript gam.R FOLDER FORMULA: fit visits.csv with mgcv, and predict a routine visit in each row of areas.csv.
suppressMessages(library(mgcv))
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
visits <- read.csv("visits.csv", stringsAsFactors = TRUE)
areas <- read.csv("areas.csv", stringsAsFactors = TRUE)
visits$area <- factor(visits$area_id)
inspected <- areas$area_id %in% visits$area_id
areas$area <- factor(ifelse(inspected, areas$area_id, visits$area_id[1]), levels(visits$area))
response <- if (length(unique(visits$rating)) == 2) binomial() else gaussian()
model <- bam(as.formula(arguments[2]), family = response, data = visits, discrete = TRUE)
link <- function(...) predict(model, areas, discrete = FALSE, ...)
writeLines(format(response$linkinv(ifelse(inspected, link(), link(exclude = "s(area)"))), digits = 8), "ratings.txt")
