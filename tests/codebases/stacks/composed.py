import hydra
import lightning


@hydra.main(version_base="1.3", config_path="conf", config_name="train")
def main(cfg):
    lightning.seed_everything(cfg.seed)
    trainer = hydra.utils.instantiate(cfg.trainer)
    trainer.fit(hydra.utils.instantiate(cfg.model), ckpt_path=cfg.ckpt_path)


main()
